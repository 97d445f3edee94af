"""Runs an unmodified Joule from $PYTHONPATH, with stand-ins for the modules that the test tools lack."""

import http.client
import os
import runpy
import sys
from types import ModuleType, SimpleNamespace
from urllib.parse import urlsplit

TYPING_ONLY = {
    "mypy_boto3_autoscaling.client": ["AutoScalingClient"],
    "mypy_boto3_ec2": ["EC2Client"],
    "mypy_boto3_ec2.type_defs": ["DescribeTagsResultTypeDef"],
    "mypy_boto3_sqs.service_resource": ["Message", "Queue"],
    "mypy_boto3_sqs.type_defs": ["ListQueuesResultTypeDef"],
}


def provide(name: str, **contents: object) -> None:
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(contents)


def metadata(path: str) -> str:
    imds = http.client.HTTPConnection(urlsplit(os.environ["AWS_EC2_METADATA_SERVICE_ENDPOINT"]).netloc, timeout=60)
    imds.request("PUT", "/latest/api/token", headers={"X-aws-ec2-metadata-token-ttl-seconds": "60"})
    imds.request("GET", f"/latest/meta-data/{path}", headers={"X-aws-ec2-metadata-token": imds.getresponse().read()})
    return imds.getresponse().read().decode()


def main() -> None:
    # The real ec2_metadata has EC2's address built in, and must never be imported here.
    identity = SimpleNamespace(instance_id=metadata("instance-id"), region=metadata("placement/region"))
    provide("ec2_metadata", ec2_metadata=identity)
    # Joule retries only the labelling of its Node, which cannot fail here.
    provide("backoff", expo=None, on_exception=lambda *_: lambda function: function)
    for module, names in TYPING_ONLY.items():
        provide(module, **dict.fromkeys(names, object))
    runpy.run_module("joule.daemon", run_name="__main__")


if __name__ == "__main__":
    main()
