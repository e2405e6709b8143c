"""ci/matrix.toml and profiles -> cells -> local runs, or a CI workflow."""
