"""From a tarball or an OCI layout to the tree of files that a container would see."""
