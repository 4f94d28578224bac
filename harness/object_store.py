"""SeaweedFS, as an S3 server on loopback."""

import json
import signal

from pyarrow.fs import S3FileSystem

from harness import programs
from harness.servers import _Server, free_port

ACCESS_KEY, SECRET_KEY, REGION, BUCKET = "tester", "loopback-secret", "us-east-1", "lake"


class S3Server(_Server):
    _shutdown_signal, _crash_signal = signal.SIGTERM, signal.SIGKILL

    def __init__(self):
        super().__init__(programs.seaweedfs())

    @property
    def endpoint(self):
        return f"http://{self.host}:{self.port}"

    def connect(self):
        return S3FileSystem(
            endpoint_override=self.endpoint,
            region=REGION,
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            allow_bucket_creation=True,
        )

    def _takes_connections(self):
        if self.process.poll() is not None:
            raise programs.SetupError(f"SeaweedFS ended while starting:\n{self.log[-3000:]}")
        try:
            store = self.connect()
            store.create_dir(BUCKET)
            with store.open_output_stream(f"{BUCKET}/ready") as file:
                file.write(b"ready")
        except OSError:
            return False
        return True

    def _create_data(self):
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        user = {"name": "tester", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))

    def _command(self):
        others = [f"{part}.port{kind}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
        return [
            *self.program.emulator,
            self.program.path,
            *("server", f"-dir={self.folder}", f"-ip={self.host}", f"-ip.bind={self.host}"),
            *("-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"),
            *("-s3", "-s3.config=s3.json", f"-s3.port={self.port}", "-s3.port.iceberg=0"),
            *(f"-{part}.localSocket={self.folder}/{part}.sock" for part in ("filer", "s3")),
            *(f"-{name}={free_port()}" for name in (*others, "s3.port.grpc")),
        ]
