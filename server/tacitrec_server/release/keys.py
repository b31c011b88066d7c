"""The private keys: one Ed25519 file per TUF role, readable by their owner alone."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]
from tuf.api.metadata import Root  # type: ignore[attr-defined]

from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.site import ROLES

# A function is called only if a key turns out to be encrypted.
Passphrase: TypeAlias = str | Callable[[], str] | None


def read_passphrase(path: Path) -> str:
    """Raises InputError if the file is empty, and OSError."""
    if not (text := path.read_text(encoding="utf-8").rstrip("\r\n")):
        raise InputError(f"{path} is empty")
    return text


class Keyring:
    """A key's file is named by its role and its id, so a new key never overwrites the one in use.

    Raises InputError for a folder inside the site, and for a key that is missing or cannot be opened.
    """

    def __init__(self, folder: Path, site: Path, passphrase: Passphrase) -> None:
        if folder.resolve().is_relative_to(site.resolve()):
            raise InputError(
                f"the keys folder {folder} is inside the site {site}, where anyone could fetch it"
            )
        self.folder = folder
        self._passphrase = passphrase

    def generate(self, role: str) -> CryptoSigner:
        """Encrypted if the keyring has a passphrase, or has had to ask for one."""
        key = Ed25519PrivateKey.generate()
        signer = CryptoSigner(key)
        encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
        if isinstance(self._passphrase, str) and self._passphrase:
            encryption = serialization.BestAvailableEncryption(self._passphrase.encode())
        pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption)
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        write_durably(self._path(role, signer.public_key.keyid), pem, 0o600)
        return signer

    def holds(self, role: str, root: Root) -> bool:
        return any(self._path(role, keyid).exists() for keyid in root.roles[role].keyids)

    def signer(self, role: str, root: Root) -> CryptoSigner:
        """The newest key here that `root` trusts for the role."""
        keyids = root.roles[role].keyids
        for keyid in reversed(keyids):
            if (path := self._path(role, keyid)).exists():
                signer = self._load(path)
                if signer.public_key.keyid != keyid:
                    raise InputError(f"{path} is not this site's {role} key")
                return signer
        raise InputError(f"{self.folder} lacks this site's {role} key, {self._path(role, keyids[-1]).name}")

    def files(self) -> set[Path]:
        """Every key here, of whatever site, with any that a killed command left half written."""
        patterns = [
            form.format(f"{role}-{'[0-9a-f]' * 12}.pem") for role in ROLES for form in ("{}", ".{}.*.tmp")
        ]
        return {path for pattern in patterns for path in self.folder.glob(pattern)}

    def files_of(self, *roots: Root) -> set[Path]:
        """The keys here that any of these roots trusts."""
        named = {
            self._path(role, keyid) for root in roots for role in ROLES for keyid in root.roles[role].keyids
        }
        return named & self.files()

    def _path(self, role: str, keyid: str) -> Path:
        return self.folder / f"{role}-{keyid[:12]}.pem"

    def _load(self, path: Path) -> CryptoSigner:
        pem = path.read_bytes()
        password = None
        if b"BEGIN ENCRYPTED" in pem:
            if callable(self._passphrase):
                self._passphrase = self._passphrase()
            if not self._passphrase:
                raise InputError(f"{path} is encrypted: set TACITREC_PASSPHRASE or give --passphrase-file")
            password = self._passphrase.encode()
        try:
            return CryptoSigner(serialization.load_pem_private_key(pem, password))
        except (ValueError, UnsupportedAlgorithm) as error:
            cause = "the passphrase is wrong" if password else "it is damaged or is not a private key"
            raise InputError(f"cannot use {path}: {cause}") from error
