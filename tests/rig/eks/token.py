"""EKS's bearer token, made and checked with botocore's signer. The rules are aws-iam-authenticator's and STS's."""

import base64
import calendar
import re
import time
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4Auth, SigV4QueryAuth
from botocore.awsrequest import AWSRequest

from rig.aws.account import REGION
from rig.aws.auth import Authority, Credentials

PREFIX = "k8s-aws-v1."
HOST = f"sts.{REGION}.amazonaws.com"
CLUSTER_HEADER = "x-k8s-aws-id"
SIZE_MAX = 4096
LIFETIME = 15 * 60
FIXED = {"Action": "GetCallerIdentity", "Version": "2011-06-15", "X-Amz-Algorithm": "AWS4-HMAC-SHA256"}
SIGNED = {f"X-Amz-{name}" for name in ("Credential", "Date", "Expires", "Security-Token", "SignedHeaders", "Signature")}


class Refused(Exception):
    pass


def make(credentials: Credentials, cluster: str) -> str:
    """As `aws eks get-token` does."""
    request = AWSRequest("GET", f"https://{HOST}/?Action=GetCallerIdentity&Version=2011-06-15")
    request.headers[CLUSTER_HEADER] = cluster
    SigV4QueryAuth(credentials, "sts", REGION, expires=60).add_auth(request)
    return PREFIX + base64.urlsafe_b64encode(request.url.encode()).decode().rstrip("=")


def verify(token: str, cluster: str, authority: Authority, now: float) -> str:
    """Return the instance whose role signed it."""
    url, query = _unpack(token)
    key, _, scope = query["X-Amz-Credential"].partition("/")
    stamp, credentials = query["X-Amz-Date"], authority.issued.get(key)
    _need(scope == f"{stamp[:8]}/{REGION}/sts/aws4_request", "wrong scope")
    _need(query["X-Amz-SignedHeaders"] == f"host;{CLUSTER_HEADER}", "the cluster's name is not signed")
    _need(0 <= int(query["X-Amz-Expires"]) <= LIFETIME, "bad expiry")
    _need(abs(now - calendar.timegm(time.strptime(stamp, "%Y%m%dT%H%M%SZ"))) <= LIFETIME, "too old or too new")
    if not credentials or credentials.token != query["X-Amz-Security-Token"] or now > credentials.expires:
        raise Refused("unknown or expired credentials")

    request = AWSRequest("GET", re.sub(r"&X-Amz-Signature=\w+", "", url), {CLUSTER_HEADER: cluster})
    request.context["timestamp"] = stamp
    signer = SigV4Auth(credentials, "sts", REGION)
    expected = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
    _need(query["X-Amz-Signature"] == expected, "wrong signature")
    return credentials.owner


def _unpack(token: str) -> tuple[str, dict[str, str]]:
    _need(len(token) <= SIZE_MAX and re.fullmatch(rf"{re.escape(PREFIX)}[\w-]+", token), "not unpadded base64url")
    url = base64.urlsafe_b64decode(token.removeprefix(PREFIX) + "==").decode()
    parts = urlsplit(url)
    pairs = parse_qsl(parts.query)
    _need((parts.scheme, parts.netloc, parts.path) == ("https", HOST, "/"), "not a URL of STS")
    _need(sorted(name for name, _ in pairs) == sorted(FIXED.keys() | SIGNED), "wrong parameters")
    _need(FIXED.items() <= dict(pairs).items(), "wrong action")
    return url, dict(pairs)


def _need(condition: object, complaint: str) -> None:
    if not condition:
        raise Refused(complaint)
