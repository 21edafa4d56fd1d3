"""Real S3 servers on loopback."""

import contextlib
import http.client
import json
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

from aws_request_signer import UNSIGNED_PAYLOAD, AwsRequestSigner

from harness.programs import Workspace, conda_programs, free_port, wait_until

ACCESS_KEY = "interop"
SECRET_KEY = "interop-secret"
REGION = "us-east-1"


@dataclass(frozen=True)
class S3:
    endpoint: str
    pid: int
    bucket: str = "bucket"

    @property
    def env(self) -> dict[str, str]:
        """What ytferry, ytclone and the AWS SDKs need to use this server."""
        return {
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ENDPOINT_URL": self.endpoint,
            "S3_ENDPOINT": self.endpoint,
        }

    def presigned(self, method: str, target: str) -> str:
        """The path and query of a request that needs no further credentials."""
        signer = AwsRequestSigner(REGION, ACCESS_KEY, SECRET_KEY, "s3")
        url = signer.presign_url(method, f"{self.endpoint}/{self.bucket}{target}", content_hash=UNSIGNED_PAYLOAD)
        return str(url).removeprefix(self.endpoint)

    def request(self, method: str, target: str = "", body: bytes = b"") -> tuple[int, bytes]:
        """Send a signed request for `target`, which follows the bucket's name, as in `/key` or `?list-type=2`."""
        target = f"/{self.bucket}{target}"
        signer = AwsRequestSigner(REGION, ACCESS_KEY, SECRET_KEY, "s3")
        headers = signer.sign_with_headers(method, self.endpoint + target, content_hash=UNSIGNED_PAYLOAD)
        with contextlib.closing(http.client.HTTPConnection(urlsplit(self.endpoint).netloc, timeout=60)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            return response.status, response.read()


def _when_ready(s3: S3) -> S3:
    wait_until("the bucket is made", lambda: s3.request("PUT")[0] in (200, 409))
    wait_until("the bucket takes an object", lambda: s3.request("PUT", "/ready", b"ready")[0] == 200)
    s3.request("DELETE", "/ready")
    return s3


@contextlib.contextmanager
def minio(workspace: Workspace) -> Iterator[S3]:
    address = f"127.0.0.1:{free_port()}"
    program = conda_programs("minio-server=2025.01.20.14.49.07") / "minio"
    env = {
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    with workspace.server("minio", [program, "server", "--quiet", "--address", address, "minio"], env) as process:
        yield _when_ready(S3(f"http://{address}", process.pid))


@contextlib.contextmanager
def seaweedfs(workspace: Workspace) -> Iterator[S3]:
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "interop", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (workspace.path / "seaweedfs.json").write_text(json.dumps({"identities": [identity]}))
    (workspace.path / "seaweedfs").mkdir()
    parts = ("master", "volume", "filer", "s3")
    ports = {f"{part}.port{suffix}": free_port() for part in parts for suffix in ("", ".grpc")}
    options = {
        "dir": "seaweedfs",
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "s3": "true",
        "s3.config": "seaweedfs.json",
        "s3.port.iceberg": 0,
        "master.telemetry": "false",
        "master.volumeSizeLimitMB": 256,
        "volume.max": 0,
        **ports,
    }
    arguments = [f"-{name}={value}" for name, value in options.items()]
    with workspace.server("seaweedfs", [conda_programs("seaweedfs=4.18") / "weed", "server", *arguments]) as process:
        yield _when_ready(S3(f"http://127.0.0.1:{ports['s3.port']}", process.pid))
