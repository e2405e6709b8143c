"""The side-by-side assemblies that a manifest asks for. A private one is a folder of DLLs."""

import os
from xml.etree import ElementTree

from buildcfg.binaries.pe import PeFile
from buildcfg.inspector.loader.files import Files
from buildcfg.inspector.loader.windows.system import WindowsSystem


def private_assemblies(system: WindowsSystem, file: PeFile, path: str) -> list[str]:
    """The folders of those that lie beside the file."""
    folder, name = os.path.split(path)
    text = file.manifest
    if not text and file.is_program and (external := system.find(folder, f"{name}.manifest")):
        text = Files().read_bytes(external)
    # A manifest has no document type, so one that declares entities is not read.
    if b"dependentAssembly" not in text or b"<!DOCTYPE" in text:
        return []
    try:
        wanted = ElementTree.fromstring(text.rstrip(b"\0")).iterfind(
            ".//{*}dependentAssembly/{*}assemblyIdentity"
        )
    except (ElementTree.ParseError, LookupError, ValueError):
        return []
    names = (identity.get("name", "") for identity in wanted)
    manifests = (system.find(folder, f"{each}/{each}.manifest") for each in names)
    return [os.path.dirname(manifest) for manifest in manifests if manifest]
