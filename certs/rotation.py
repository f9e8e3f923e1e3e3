"""What the certificate Secret should hold next. Pure: the caller brings the time.

A CA is replaced in three moves, each a grace period apart, so that every replica's certificate is trusted
by every API server at every moment: publish the next CA, serve from it, drop the previous one.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature

from certs.issue import BACKDATE, KeyPair, new_authority, new_serving
from cluster.own_secret import Data

FORMAT = b"1"
_LONGEST_GRACE = timedelta(minutes=10)


@dataclass(frozen=True)
class Wanted:
    names: frozenset[str]
    authority_lifetime: timedelta
    serving_lifetime: timedelta


@dataclass(frozen=True)
class Chain:
    authority: KeyPair
    serving: KeyPair
    next_authority: KeyPair | None = None
    previous_authority_pem: bytes = b""
    waiting_since: datetime | None = None

    @property
    def bundle(self) -> bytes:
        upcoming = self.next_authority.certificate_pem if self.next_authority else b""
        return self.previous_authority_pem + self.authority.certificate_pem + upcoming

    @property
    def grace(self) -> timedelta:
        return min(_LONGEST_GRACE, _lifetime(self.authority) / 12)

    @property
    def check_every(self) -> timedelta:
        return min(self.grace, _lifetime(self.serving) / 6) / 2

    def to_data(self) -> Data:
        data = {
            "format": FORMAT,
            "ca.crt": self.authority.certificate_pem,
            "ca.key": self.authority.key_pem,
            "tls.crt": self.serving.certificate_pem,
            "tls.key": self.serving.key_pem,
            "next-ca.crt": self.next_authority.certificate_pem if self.next_authority else b"",
            "next-ca.key": self.next_authority.key_pem if self.next_authority else b"",
            "previous-ca.crt": self.previous_authority_pem,
            "waiting-since": self.waiting_since.isoformat().encode() if self.waiting_since else b"",
        }
        return {key: value for key, value in data.items() if value}

    @classmethod
    def from_data(cls, data: Data) -> Self | None:
        """None where the Secret is missing or damaged."""
        try:
            chain = cls(
                _pair(data, "ca"),
                _pair(data, "tls"),
                _pair(data, "next-ca") if "next-ca.crt" in data else None,
                data.get("previous-ca.crt", b""),
                datetime.fromisoformat(data["waiting-since"].decode()) if "waiting-since" in data else None,
            )
            chain.serving.certificate.verify_directly_issued_by(chain.authority.certificate)
            x509.load_pem_x509_certificates(chain.bundle)
            return chain if chain.serving.names else None
        except (KeyError, ValueError, TypeError, InvalidSignature, x509.ExtensionNotFound):
            return None


def advance(chain: Chain | None, wanted: Wanted, now: datetime, published: bytes) -> Chain:
    """The chain after at most one move. `published` is the bundle last seen in every configuration."""
    if chain is None or chain.authority.expires <= now:
        authority = new_authority(now, wanted.authority_lifetime)
        return Chain(authority, new_serving(authority, wanted.names, now, wanted.serving_lifetime))

    # Names are only added, or replicas with different addresses would reissue in turn for ever.
    names = wanted.names | chain.serving.names
    waited = chain.waiting_since is not None and now >= chain.waiting_since + chain.grace
    if chain.next_authority:
        if published == chain.bundle and waited:
            serving = new_serving(chain.next_authority, names, now, wanted.serving_lifetime)
            return Chain(chain.next_authority, serving, None, chain.authority.certificate_pem, now)
        if published == chain.bundle and chain.waiting_since is None:
            return replace(chain, waiting_since=now)
    elif chain.previous_authority_pem:
        if waited or chain.waiting_since is None:
            return replace(chain, previous_authority_pem=b"", waiting_since=None)
    elif _is_due(chain.authority, wanted.authority_lifetime, now):
        return replace(chain, next_authority=new_authority(now, wanted.authority_lifetime))

    longest = min(now + wanted.serving_lifetime, chain.authority.expires)
    is_due = _is_due(chain.serving, wanted.serving_lifetime, now) and longest != chain.serving.expires
    if is_due or names != chain.serving.names:
        return replace(chain, serving=new_serving(chain.authority, names, now, wanted.serving_lifetime))
    return chain


def _pair(data: Data, stem: str) -> KeyPair:
    pair = KeyPair(data[f"{stem}.crt"], data[f"{stem}.key"])
    _ = pair.key  # raises if the two do not match
    return pair


def _lifetime(pair: KeyPair) -> timedelta:
    return pair.expires - pair.certificate.not_valid_before_utc - BACKDATE


def _is_due(pair: KeyPair, wanted_lifetime: timedelta, now: datetime) -> bool:
    """Two thirds through its life, or made for longer than is now wanted."""
    return pair.expires - now < _lifetime(pair) / 3 or _lifetime(pair) > wanted_lifetime + timedelta(
        seconds=1
    )
