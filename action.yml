name: buildcfg release gate
description: Checks that a library, a wheel or a container image will work where it is going

# docs/release-gate.md explains these. Each check runs if its first input is given.
inputs:
  old:
    description: The last release, as a shared library, a folder or a wheel
  new:
    description: The release to compare with it
  headers:
    description: Folders with the old release's public headers, one a line
  used-by:
    description: Clients to ask about, one a line
  require-dwarf:
    description: Whether to fail if a library has no debug information, so that its types go unchecked
    default: "false"
  wheel:
    description: Wheels to inspect, one a line
  target:
    description: The tag that they must fit, such as manylinux_2_28
  python:
    description: The interpreter beside whose packages they will be installed
  image:
    description: What `docker save` wrote, or an OCI layout
  image-paths:
    description: Paths inside the image, one a line. By default, everything is inspected.
  platform:
    description: Which of the image's platforms, such as linux/arm64
  doctor:
    description: Whether to judge the image's Python environment too
    default: "false"
  fail-on:
    description: error or warning
    default: error
  baseline:
    description: Files of accepted findings, from --write-baseline, one a line

runs:
  using: composite
  steps:
    # The job's own Python stays first on PATH.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install buildcfg
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        tools=$RUNNER_TEMP/buildcfg-action
        if [ ! -x "$tools/bin/buildcfg" ]; then
          "$PYTHON" -I -m venv "$tools"
          "$tools/bin/python" -I -m pip install --quiet "$GITHUB_ACTION_PATH"
        fi
    # Inputs go through the environment, so that no shell reads them.
    - name: Check the release
      shell: bash
      env:
        GATE_OLD: ${{ inputs.old }}
        GATE_NEW: ${{ inputs.new }}
        GATE_HEADERS: ${{ inputs.headers }}
        GATE_USED_BY: ${{ inputs.used-by }}
        GATE_REQUIRE_DWARF: ${{ inputs.require-dwarf }}
        GATE_WHEEL: ${{ inputs.wheel }}
        GATE_TARGET: ${{ inputs.target }}
        GATE_PYTHON: ${{ inputs.python }}
        GATE_IMAGE: ${{ inputs.image }}
        GATE_IMAGE_PATHS: ${{ inputs.image-paths }}
        GATE_PLATFORM: ${{ inputs.platform }}
        GATE_DOCTOR: ${{ inputs.doctor }}
        GATE_FAIL_ON: ${{ inputs.fail-on }}
        GATE_BASELINE: ${{ inputs.baseline }}
      run: |
        "$RUNNER_TEMP/buildcfg-action/bin/python" -I "$GITHUB_ACTION_PATH/ci/release-gate"
