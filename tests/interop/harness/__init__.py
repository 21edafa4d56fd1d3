"""Programs and servers for the interop tests and the comparisons with peers.

`cargo xtask` names the binary in YTFERRY_BINARY and a directory for installed tools in YTFERRY_TOOLS.
"""

from harness.cluster import Cluster, served_cluster
from harness.programs import Workspace, conda_programs, free_port, wait_until
from harness.s3 import S3, minio, seaweedfs

__all__ = [
    "S3",
    "Cluster",
    "Workspace",
    "conda_programs",
    "free_port",
    "minio",
    "seaweedfs",
    "served_cluster",
    "wait_until",
]
