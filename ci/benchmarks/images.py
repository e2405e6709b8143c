"""`inspect --image` on a whole image, against unpacking its layers with tar. Needs root."""

import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import Comparison, Peer, buildcfg, install, measure
from versions import CACHE, ROOT

IMAGES = CACHE / "images"
TAGS = ("debian-13", "wheels", "conda")


def unpacking(layers, archive=None):
    """A tarball must be unpacked itself, before its layers can be."""

    def cost():
        with tempfile.TemporaryDirectory() as folder:
            steps = [f"tar -xf {shlex.quote(str(archive))}"] if archive else []
            steps += ["mkdir root", *(f"tar -C root -xf {shlex.quote(str(p))}" for p in layers)]
            return measure(["sh", "-ec", "\n".join(steps)], folder=Path(folder))

    return Peer("tar -x", cost, 2)


def said(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def main():
    install("images")
    subprocess.run([ROOT / "ci/checks/images/assemble", IMAGES], check=True)
    bench = Comparison()
    for tag in TAGS:
        layout = f"{IMAGES}/oci:{tag}"
        digests = json.loads(said("skopeo", "inspect", f"oci:{layout}"))["Layers"]
        blobs = [IMAGES / "oci/blobs" / digest.replace(":", "/") for digest in digests]
        ours = buildcfg("inspect", "--image", layout)
        bench.compare(f"{tag}, OCI with gzip", ours, unpacking(blobs), rounds=3)
        with tempfile.TemporaryDirectory() as folder:
            saved = f"{folder}/image.tar"
            said("skopeo", "--insecure-policy", "copy", f"oci:{layout}", f"docker-archive:{saved}")
            layers = json.loads(said("tar", "-xOf", saved, "manifest.json"))[0]["Layers"]
            ours = buildcfg("inspect", "--image", saved)
            bench.compare(f"{tag}, docker save", ours, unpacking(layers, saved), rounds=3)
    return bench.exit_status


if __name__ == "__main__":
    sys.exit(main())
