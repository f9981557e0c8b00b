"""Creating, listing and revoking API keys."""

from msgspec.structs import replace

from perdure.core import api_key, limits
from perdure.core.api_key import ApiKey, KeyChanges
from perdure.core.errors import AlreadyExists, InvalidArgument, NotFound
from perdure.engine import Batch, Operation, Watch
from perdure.protocol import keys
from perdure.service import lookup

_CHANGES = KeyChanges.key_for("", "")
_DIGEST_BYTES = len(api_key.digest_of(""))


def create_key(request: keys.CreateKey) -> Operation:
    key = _key_for(request.id)
    name = limits.check_name("a key's name", request.name)
    if len(request.digest) != _DIGEST_BYTES:
        raise InvalidArgument("a key's digest is the SHA-256 of its secret")

    def step(batch: Batch) -> keys.Key:
        if request.scope:
            lookup.namespace(batch, request.scope)
        old = batch.get(ApiKey, key)
        if old is None:
            new = ApiKey(key, request.digest, name, request.scope, request.read_only, batch.now)
            return _save(batch, new)
        if old.digest != request.digest:
            raise AlreadyExists(f"there is already a key with the id {request.id}")
        return _view(old)  # the call was sent again

    return Operation(step)


def revoke_key(request: keys.RevokeKey) -> Operation:
    key = _key_for(request.id)

    def step(batch: Batch) -> keys.Key:
        old = batch.get(ApiKey, key)
        if old is None:
            raise NotFound(f"no key has the id {request.id}; see `perdure key list`")
        return _save(batch, replace(old, revoked_at=old.revoked_at or batch.now))

    # Let in however many callers wait, since they may be the reason for it.
    return Operation(step, ends_work=True)


def revoke_all_for(batch: Batch, namespace: str) -> None:
    for key in batch.all(ApiKey):
        if key.namespace == namespace and not key.revoked_at:
            _save(batch, replace(key, revoked_at=batch.now))


def list_keys(request: keys.ListKeys) -> Operation:
    def if_changed(batch: Batch) -> keys.Keys | None:
        if (version := _version(batch)) == request.after:
            return None
        oldest_first = sorted(batch.all(ApiKey), key=lambda key: key.created_at)
        return keys.Keys(version, [_view(key) for key in oldest_first])

    def at_last(batch: Batch) -> keys.Keys:
        return if_changed(batch) or keys.Keys(_version(batch), None)

    def step(batch: Batch) -> keys.Keys | Watch:
        return if_changed(batch) or Watch(KeyChanges, _CHANGES, if_changed, at_last)

    return Operation(step, ends_work=True)


def _key_for(id: str) -> tuple[str, str, str]:
    if not api_key.ID.fullmatch(id):
        raise InvalidArgument("a key's id is 12 hexadecimal digits; see `perdure key list`")
    return ApiKey.key_for("", id)


def _version(batch: Batch) -> int:
    changes = batch.get(KeyChanges, _CHANGES)
    return changes.count if changes else 0


def _save(batch: Batch, key: ApiKey) -> keys.Key:
    batch.put(KeyChanges(_CHANGES, _version(batch) + 1))
    batch.put(key)
    return _view(key)


def _view(key: ApiKey) -> keys.Key:
    about = key.digest, key.name, key.namespace, key.read_only
    return keys.Key(key.key[2], *about, key.created_at, key.revoked_at)
