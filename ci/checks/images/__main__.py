"""`--image` on real images. chroot into umoci's copy judges the verdicts and the cures.

Takes the folder that `assemble` filled. Needs root.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

SOUND = ("debian-11", "debian-13", "conda", "wheels", "distroless", "static", "alpine", "arm64")
IMPORTS = {"conda": "numpy, scipy.linalg", "wheels": "cv2, lxml.etree, pandas, PIL.Image"}
LIB = "/usr/lib/x86_64-linux-gnu"
# A mirror may have a certificate that only this machine's authorities vouch for.
TRUSTED = os.environ.get("SSL_CERT_FILE") or "/etc/ssl/certs/ca-certificates.crt"
AUTHORITIES = dict.fromkeys(("PIP_CERT", "MAMBA_SSL_VERIFY"), TRUSTED)
NETWORK = ("/etc/resolv.conf", "/etc/hosts", TRUSTED)


def sh(command):
    subprocess.run(command, shell=True, check=True, stdout=subprocess.DEVNULL)


def expect(is_met, what, details=""):
    print(f"{'ok    ' if is_met else 'FAILED'} {what}", flush=True)
    if not is_met:
        sys.exit(str(details))


def report_on(image, *words, command="inspect"):
    line = ["buildcfg", command, "--image", image, "--format", "json", *words]
    done = subprocess.run(line, capture_output=True, text=True)
    if done.returncode not in (0, 1) or done.stderr:
        expect(False, shlex.join(line), done.stderr)
    return json.loads(done.stdout)


def grave(report):
    return [finding for finding in report["findings"] if finding["severity"] != "note"]


class Bundle:
    """umoci's copy of an image."""

    def __init__(self, tag):
        sh(f"rm -rf bundle && umoci unpack --image oci:{tag} bundle")
        self.root = Path("bundle/rootfs").absolute()
        process = json.loads(Path("bundle/config.json").read_text())["process"]
        self.variables = dict(each.split("=", 1) for each in process["env"])

    def run(self, *words, **more):
        def enter():
            os.chroot(self.root)
            os.chdir("/")

        # With no /proc, the loader takes a program's $ORIGIN from this.
        more["LD_ORIGIN_PATH"] = os.path.dirname(words[0])
        options = {"capture_output": True, "text": True, "errors": "replace", "preexec_fn": enter}
        try:
            return subprocess.run(
                words, env=self.variables | more, stdin=subprocess.PIPE, **options
            )
        except OSError as problem:
            return subprocess.CompletedProcess(words, 127, "", str(problem))

    def commit(self, instruction):
        by = shlex.quote(instruction)
        sh(f"umoci repack --refresh-bundle --image oci:case --history.created_by {by} bundle")

    def apply(self, line):
        """As a builder would, with this machine's way to the package mirrors."""
        verb, _, rest = line.partition(" ")
        if verb == "RUN":
            for path in filter(os.path.exists, NETWORK):
                (self.root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, self.root / path[1:])
            proxies = {k: v for k, v in os.environ.items() if k.lower().endswith("_proxy")}
            own_path = self.root / "proc/self/exe"  # micromamba asks, and no /proc is mounted
            own_path.parent.mkdir(parents=True)
            own_path.symlink_to(os.path.join("/", rest.split()[0]))
            done = self.run("/bin/sh", "-c", rest, **proxies, **AUTHORITIES)
            shutil.rmtree(own_path.parent)
            if done.returncode:
                expect(False, line, done.stdout + done.stderr)
        elif verb == "COPY":  # this machine stands for the stage
            _, source, destination = rest.split()
            shutil.copyfile(source, self.root / destination[1:])
        elif verb == "ENV":
            self.variables.update([rest.split("=", 1)])
        self.commit(line)
        settings = (
            f"--config.env {shlex.quote('='.join(pair))}" for pair in self.variables.items()
        )
        sh(f"umoci config --image oci:case --no-history {' '.join(settings)}")


def judge_sound(tag):
    report = report_on(f"oci:{tag}")
    expect(not grave(report), f"{tag}: no error in {len(report['objects'])} files", grave(report))
    bundle = Bundle(tag)
    if tag == "arm64":
        python = f"{bundle.root}/usr/bin/python3.11"
        done = bundle_on_arm(bundle, python, "-c", "import yaml._yaml, ssl")
        expect(done.returncode == 0, f"{tag}: Python imports under qemu", done.stderr)
    elif tag in ("static", "alpine"):
        expect(bundle.run("/serve").returncode == 0, f"{tag}: the entry point runs")
    else:
        judge_programs(tag, bundle, report)
    if tag in IMPORTS:
        patient = report_on(f"oci:{tag}", command="doctor")
        done = bundle.run(patient["python"], "-c", f"import {IMPORTS[tag]}")
        is_sound = {each["verdict"] for each in patient["packages"]} == {"ok"}
        count = len(patient["packages"])
        expect(is_sound and not done.returncode, f"{tag}: {count} sound packages", (patient, done))


def bundle_on_arm(bundle, *words):
    loader = next(bundle.root.glob("**/aarch64-linux-gnu/ld-linux-aarch64.so.1"))
    folders = ":".join(f"{bundle.root}/{each}/aarch64-linux-gnu" for each in ("lib", "usr/lib"))
    command = ["qemu-aarch64", loader, "--library-path", folders, *words]
    return subprocess.run(command, capture_output=True, text=True)


def judge_programs(tag, bundle, report):
    """The real loader binds every program. It may refuse only those that a finding names."""
    tracing = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    started = (each["path"] for each in report["objects"] if each["found_by"] == "argument")
    programs = [path for path in started if is_dynamic_program(bundle.root / path[1:])]
    said = {path: bundle.run(path, **tracing) for path in programs}
    refused = [p for p, d in said.items() if re.search("not found|undefined", d.stdout + d.stderr)]
    told = json.dumps(report["findings"])
    missed = [path for path in refused if os.path.basename(path) not in told]
    what = f"{tag}: the loader binds {len(programs) - len(refused)} of {len(programs)} programs"
    expect(programs and not missed, what + f"; a note names {refused}" * bool(refused), missed)


def is_dynamic_program(path):
    if path.is_symlink() or not os.access(path, os.X_OK) or ".so" in path.name:
        return False
    with open(path, "rb") as file:
        return b"/lib64/ld-linux-x86-64.so.2\0" in file.read(4096)


def judge_formats():
    findings = report_on("oci:debian-11")["findings"]
    for destination in (
        "docker-archive:copy:app:1",
        "--dest-compress-format zstd oci-archive:copy",
    ):
        sh(f"rm -f copy && skopeo --insecure-policy copy oci:oci:debian-11 {destination}")
        same = without_digests(report_on("copy")["findings"]) == without_digests(findings)
        expect(same, f"debian-11 as {destination}: the same findings")
    os.remove("copy")


def without_digests(findings):
    return re.sub(r"sha256:\w+", "", json.dumps(findings))


def judge_fault(tag, change, failing, code, cure, command="inspect"):
    """`change` runs here, with $R as the root. `cure` starts the line that must mend `failing`."""
    bundle, instruction = Bundle(tag), f"RUN {change}"
    subprocess.run(["bash", "-ec", change], env=os.environ | {"R": str(bundle.root)}, check=True)
    bundle.commit(instruction)
    failing = shlex.split(failing)
    found = [f for f in grave(report_on("oci:case", command=command)) if f["code"] == code]
    named = [f for f in found if any(line.endswith(instruction) for line in f["evidence"])]
    is_found = any(finding["severity"] == "error" for finding in named)
    expect(bundle.run(*failing).returncode and is_found, f"{tag}: {code}, by {change}", found)
    offered = (line for each in named for line in (*each.get("commands", ()), *each["fix"]))
    lines = [match[0] for line in offered if (match := re.search(f"{re.escape(cure)}.*", line))]
    expect(lines, f"  its cure is {lines and lines[0]}", named)
    if lines[0].startswith("FROM"):
        bundle = Bundle(lines[0].split()[1].replace(":", "-"))
        subprocess.run(
            ["bash", "-ec", change], env=os.environ | {"R": str(bundle.root)}, check=True
        )
        bundle.commit(instruction)
    else:
        bundle.apply(lines[0])
    done, left = bundle.run(*failing), grave(report_on("oci:case", command=command))
    expect(not done.returncode and not left, "  which works, and leaves no finding", (done, left))


GREET = "cp greet/serve $R/; install -D greet/libgreet.so.1 $R/%s/libgreet.so.1"
VENV = "/opt/venv/bin/python"
FAULTS = [
    ("debian-13", f"rm $R{LIB}/libcurl.so.4*", "curl -V", "missing-library", "RUN apt-get"),
    ("debian-11", "cp newer/usr/bin/gzip $R/usr/local/bin", "gzip -V", "missing-version", "FROM"),
    (
        "debian-11",
        "chroot $R dpkg -P --force-depends libcurl4",
        "curl -V",
        "missing-library",
        "RUN",
    ),
    ("debian-13", GREET % "usr/local/lib", "/serve", "missing-library", "RUN ldconfig"),
    ("debian-13", GREET % "opt/greet", "/serve", "missing-library", "ENV"),
    ("distroless", f"rm $R{LIB}/libstdc++*", "/app/serve", "missing-library", "COPY"),
    (
        "conda",
        "rm $R/opt/conda/lib/libtcl8*",
        "/opt/conda/bin/tclsh /dev/null",
        "missing-library",
        "RUN",
    ),
    (
        "wheels",
        "rm $R/opt/venv/lib/*/site-packages/numpy.libs/*openblas*",
        f"{VENV} -c 'import numpy'",
        "damaged-package",
        "RUN",
        "doctor",
    ),
]


def main():
    os.chdir(sys.argv[1])
    for tag in SOUND:
        judge_sound(tag)
    judge_formats()
    for fault in FAULTS:
        judge_fault(*fault)
    sh("rm -rf bundle && umoci rm --image oci:case && umoci gc --layout oci")


main()
