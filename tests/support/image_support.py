"""Small images, written by Python's tarfile, around this machine's glibc."""

import functools
import gzip
import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path
from typing import NamedTuple

import zstandard
from workspace import Workspace

LIB = "usr/lib/x86_64-linux-gnu"
FOLDER, WHITEOUT = None, b""
COMPRESSORS = {
    "": bytes,
    "gzip": functools.partial(gzip.compress, compresslevel=1, mtime=0),
    "zstd": functools.partial(zstandard.compress, level=1),
}


class Link(NamedTuple):
    target: str
    kind: bytes = tarfile.SYMTYPE


class File(NamedTuple):
    data: bytes | None
    mode: int
    owner: int = 0


def hard_link(target):
    return Link(target, tarfile.LNKTYPE)


def tar_of(entries, format=tarfile.PAX_FORMAT):
    """Each value is bytes, a text, a Path to copy, FOLDER, a Link or a File."""
    with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=format) as archive:
        for name, value in entries.items():
            info = tarfile.TarInfo(name)
            value, info.mode, info.uid = value if isinstance(value, File) else (value, 0o755, 0)
            data = b""
            if isinstance(value, Link):
                info.linkname, info.type = value
            elif value is FOLDER:
                info.type = tarfile.DIRTYPE
            else:
                data = value.read_bytes() if isinstance(value, Path) else value
                data = data.encode() if isinstance(data, str) else data
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


@functools.cache
def glibc_layer():
    return tar_of(
        {
            "lib": Link("usr/lib"),
            "lib64": Link("usr/lib64"),
            "usr/lib64/ld-linux-x86-64.so.2": Link("/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2"),
            f"{LIB}/ld-linux-x86-64.so.2": Path("/lib64/ld-linux-x86-64.so.2"),
            f"{LIB}/libc.so.6": Path("/lib/x86_64-linux-gnu/libc.so.6"),
        }
    )


def digest_of(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


class Image:
    """Each layer is a tar's bytes, or entries for `tar_of`. Layer N is made by "RUN step N"."""

    def __init__(self, *layers, architecture="amd64", **settings):
        self.layers = [each if isinstance(each, bytes) else tar_of(each) for each in layers]
        history = [{"created_by": "/bin/sh -c #(nop) ENV A=b", "empty_layer": True}]
        history += ({"created_by": f"/bin/sh -c step {n + 1}"} for n in range(len(layers)))
        self.architecture = architecture
        self.config = json.dumps(
            {
                "architecture": architecture,
                "os": "linux",
                "config": settings,
                "rootfs": {"type": "layers", "diff_ids": list(map(digest_of, self.layers))},
                "history": history,
            }
        ).encode()

    def saved(self, name="app:latest"):
        """The entries of what `docker save` wrote before Docker 25."""
        config = f"{digest_of(self.config)[7:]}.json"
        entries, paths = {config: self.config}, []
        for number, layer in enumerate(self.layers):
            first = self.layers.index(layer)
            paths.append(f"{number:064x}/layer.tar")
            entries[paths[-1]] = layer if first == number else Link(f"../{paths[first]}")
        manifest = [{"Config": config, "RepoTags": [name], "Layers": paths}]
        return entries | {"manifest.json": json.dumps(manifest)}

    def save(self, path="image.tar"):
        Path(path).write_bytes(tar_of(self.saved()))
        return path


class Layout:
    """An OCI layout."""

    def __init__(self):
        self.entries = {"oci-layout": '{"imageLayoutVersion": "1.0.0"}'}

    def blob(self, kind, data, **more):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.entries[f"blobs/sha256/{digest_of(data)[7:]}"] = data
        kind = f"application/vnd.oci.image.{kind}"
        return {"mediaType": kind, "digest": digest_of(data), "size": len(data), **more}

    def manifest(self, image, compression="", **more):
        kind = "layer.v1.tar" + f"+{compression}" * bool(compression)
        document = {
            "schemaVersion": 2,
            "config": self.blob("config.v1+json", image.config),
            "layers": [self.blob(kind, COMPRESSORS[compression](each)) for each in image.layers],
        }
        return self.blob("manifest.v1+json", document, **more)

    def index(self, *manifests, **more):
        return self.blob("index.v1+json", {"schemaVersion": 2, "manifests": manifests}, **more)

    def finish(self, *manifests):
        self.entries["index.json"] = json.dumps({"schemaVersion": 2, "manifests": manifests})
        return self.entries

    def write(self, folder, *manifests):
        for name, data in self.finish(*manifests).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data.encode() if isinstance(data, str) else data)
        return folder


def named(name):
    return {"annotations": {"org.opencontainers.image.ref.name": name}}


class Verdict(NamedTuple):
    status: int
    report: dict
    stderr: str

    @property
    def grave(self):
        return [f for f in self.report["findings"] if f["severity"] != "note"]

    def only(self, code, severity, *phrases):
        """The one finding of that severity or a graver one, which must say each of `phrases`."""
        findings = self.report["findings"] if severity == "note" else self.grave
        assert [(f["code"], f["severity"]) for f in findings] == [(code, severity)], self
        assert self.status == (severity == "error")
        (finding,) = findings
        text = "\n".join([finding["summary"], *finding["evidence"], *finding["fix"]])
        assert [phrase for phrase in phrases if phrase not in text] == [], text
        return finding

    def is_sound(self):
        assert (self.status, self.stderr) == (0, ""), self
        return self.grave == []


def verdict_on(image, *words, command="inspect"):
    path = image.save() if isinstance(image, Image) else image
    done = Workspace(Path.cwd()).command(command, "--image", path, "--format", "json", *words)
    assert "Traceback" not in done.stderr, done.stderr
    return Verdict(done.returncode, json.loads(done.stdout or "{}"), done.stderr)


def closure_of(*programs):
    """The entries that let these programs of this machine run in an image."""
    entries = {}
    for program in programs:
        listed = subprocess.run(["ldd", program], capture_output=True, text=True).stdout.split()
        libraries = (Path(listed[n + 1]) for n, word in enumerate(listed) if word == "=>")
        entries |= {f"{LIB}/{path.name}": path for path in libraries if path.name != "libc.so.6"}
        entries[f"usr/bin/{Path(program).name}"] = Path(program)
    return entries
