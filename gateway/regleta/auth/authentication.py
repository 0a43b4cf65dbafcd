"""From a key or a token to a `Caller`: the issued keys, the config's agents, and the open requests."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

import anyio
from sqlalchemy import Connection

from regleta.auth.groups import BUILT_IN, Groups, combined
from regleta.auth.policy import Policy
from regleta.auth.refusals import Refusal, RefusalLog
from regleta.calls import ANONYMOUS, Agent, Caller, Grants, Person, request_origin
from regleta.errors import ConfigError, RegletaError, suggestion
from regleta.masking import KEY_PREFIX
from regleta.settings import Settings
from regleta.settings.data_folder import DataFolder
from regleta.settings.tables import AgentConfig, GrantConfig, any_case
from regleta.store import Store, keys, kv
from regleta.system import is_loopback

SHORTEST_KEY = 16
MOST_PEOPLE = 20_000
MOST_POLICIES = 8192
"""Past these, the one that has gone unused the longest is worked out again when it is needed."""
MOST_ENDED_KEYS = 10_000
"""So many revoked and expired keys are still known by name when they are refused."""

_MISSED_A_RELOAD = "This gateway process has missed a change to its config, and cannot serve you. Try again."


class AuthError(RegletaError):
    """Its message is for the caller, and never holds the key or token."""


class InvalidToken(AuthError):
    """Another token may do."""


class UnknownAgent(AuthError):
    """The token is good, so a new one would be refused too."""


class CannotCheck(AuthError):
    """The same key or token may do later."""


def digest_of(key: str) -> str:
    """A key is random and long, so a slow hash would add nothing."""
    return hashlib.sha256(key.encode()).hexdigest()


class ApiKeys:
    """The issued keys, held in memory so that no request waits for the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._holders, self._ended, self.keys_were_set = store.read_now(self._read)
        self.in_doubt = False
        self.revoked_ids: frozenset[str] = frozenset()
        self._paused_agents: frozenset[str] = frozenset()
        self._keys_are_set = False
        self._used: dict[str, datetime] = {}
        # Or a slow reading could overwrite a later one, and bring a revoked key back.
        self._turn = asyncio.Lock()

    @property
    def ever_used(self) -> bool:
        """Whether a key was ever issued, or set in any replica's config, even if none works now."""
        return self._holders is not None or self.keys_were_set

    def agents(self) -> set[str]:
        return {holder.agent for holder in (self._holders or {}).values()}

    def has(self, key_id: str) -> bool:
        return any(holder.id == key_id for holder in (self._holders or {}).values())

    def id_of(self, digest: str) -> str | None:
        return holder.id if self._holders and (holder := self._holders.get(digest)) else None

    def agent(self, digest: str, *, in_use: bool) -> str | None:
        holder = self._holders.get(digest) if self._holders else None
        if holder is None or self.in_doubt:
            return None
        if holder.id in self.revoked_ids or holder.agent in self._paused_agents:
            return None
        moment = datetime.now(UTC)
        if holder.expires_at is not None and holder.expires_at <= moment:
            return None
        if in_use:
            self._used[holder.id] = moment
        return holder.agent

    def why_refused(self, digest: str) -> Refusal | None:
        """For a key that has been refused. None if it was not issued here."""
        holder, revoked = self._ended.get(digest) or ((self._holders or {}).get(digest), False)
        if holder is None:
            return None
        if revoked or holder.id in self.revoked_ids:
            reason = "The key is revoked."
        elif holder.expires_at is not None and holder.expires_at <= datetime.now(UTC):
            reason = "The key has expired."
        else:
            reason = "The key's agent has no access."
        return Refusal(reason, holder.id, holder.agent)

    def doubt(self, in_doubt: bool) -> None:
        """While a revocation may have been missed, no issued key works."""
        self.in_doubt = in_doubt

    def refuse(self, key_ids: Iterable[str]) -> None:
        """Before the store says that they are revoked, as it may not be writable."""
        self.revoked_ids = self.revoked_ids.union(key_ids)

    def pause(self, agents: Iterable[str]) -> None:
        """Refuse the keys of these agents, and of no others, until the next call."""
        self._paused_agents = frozenset(agents)

    def note_keys_are_set(self) -> None:
        """The next `save` tells the other replicas, and those that come later."""
        self._keys_are_set = self._store.outlives_data_folder

    async def refresh(self) -> None:
        async with self._turn:
            self._holders, self._ended, self.keys_were_set = await self._store.read(self._read)

    async def save(self) -> None:
        if self._keys_are_set:
            await self._store.write(kv.note_keys_were_set)
            self._keys_are_set = False
        if used := dict(self._used):
            await self._store.write(keys.note_use, used)
            self._used = dict(self._used.items() - used.items())

    def _read(
        self, connection: Connection
    ) -> tuple[dict[str, keys.Holder] | None, dict[str, tuple[keys.Holder, bool]], bool]:
        were_set = self._store.outlives_data_folder and kv.keys_were_set(connection)
        return keys.holders(connection), keys.ended(connection, MOST_ENDED_KEYS), were_set


class Suspended(NamedTuple):
    """Access that the config gives and that is refused all the same, as another process has taken it away."""

    removed: frozenset[str] = frozenset()
    keys: frozenset[str] = frozenset()
    """The agents whose key in the config is gone."""
    narrowed: frozenset[str] = frozenset()
    tokens: bool = False
    mounts: bool = False


class _EveryScope(frozenset[str]):
    def __contains__(self, scope: object) -> bool:
        return True


class Agents:
    """The agents of one config, and the rule for callers with no key. It never changes."""

    def __init__(self, settings: Settings, data_folder: DataFolder, api_keys: ApiKeys) -> None:
        self._settings = settings
        self._data_folder = data_folder
        self._api_keys = api_keys
        self._names_by_key = {digest_of(key): name for name, key in settings.keys().items()}
        self._has_issuer = settings.oidc is not None
        self._why_closed = self._reason_to_close(settings)
        built_in = {"admin": AgentConfig(allow=["*"], scopes=["*"], admin=True)}
        if self.is_open:
            built_in[ANONYMOUS.name] = AgentConfig(allow=["*"])
        self.tables = built_in | settings.agents
        self.groups = Groups(settings.groups)
        self._spellings: dict[str, list[str]] = {}
        for name in settings.agents:
            self._spellings.setdefault(any_case(name), []).append(name)
        self.policy = lru_cache(MOST_POLICIES)(Policy.of)
        """Gives the grants' patterns, compiled once."""
        self._grants = lru_cache(MOST_POLICIES)(self._combine)
        self._grant(Suspended())

    @property
    def is_open(self) -> bool:
        return self._why_closed is None

    @property
    def predates_first_key(self) -> bool:
        """Whether it is open only because it was made before there was a key."""
        return self.is_open and self._api_keys.ever_used

    @property
    def all_grants(self) -> set[Grants]:
        """They decide which features are on, and which steps a call takes.

        A person may be in any groups at once, but has no setting that none of these has.
        """
        return {combined([table]) for table in (*self.tables.values(), *self.groups.tables.values())}

    def current(self, suspended: Suspended) -> "Agents":
        """These agents less what is `suspended`, and closed if a first key has come since."""
        if self.predates_first_key:
            return Agents(self._settings, self._data_folder, self._api_keys).current(suspended)
        if suspended == self.suspended:
            return self
        changed = copy(self)
        changed._grant(suspended)
        return changed

    def authenticate(self, key: str | None, *, in_use: bool = True) -> Caller | None:
        """The holder of `key`, or None for someone who must be turned away."""
        # Looked up by digest, so the time taken says nothing about the keys.
        return self.key_holder(None if key is None else digest_of(key), in_use=in_use)

    def key_holder(self, digest: str | None, *, in_use: bool = True) -> Caller | None:
        """The holder of the key with this digest, while that key works. None stands for no key."""
        if digest is None:
            return self._unless_removed(ANONYMOUS.name)
        name = self._names_by_key.get(digest) or self._api_keys.agent(digest, in_use=in_use)
        if name is None or (name in self.suspended.keys and digest in self._names_by_key):
            return None
        return self._unless_removed(name)

    def credential(self, digest: str | None) -> str:
        """What the audit calls a key that works. An id is random, and no part of its key."""
        if digest is None:
            return "none"
        key_id = self._api_keys.id_of(digest)
        return f"key:{key_id}" if key_id else "config"

    def vouched_for(self, person: Person) -> Caller | None:
        """The caller that an issuer vouches for, or None if the config gives them nothing."""
        return self._people(person)

    def named(self, name: str, groups: Iterable[str] = ()) -> Caller:
        """The caller that a local user chose with `--agent`, as if a token gave it these groups."""
        claimed = frozenset(groups)
        if unknown := sorted(group for group in claimed if self.groups.named(group) is None):
            raise ConfigError(
                f"There is no [groups.{unknown[0]}] table.{suggestion(unknown[0], self.groups.tables)}"
            )
        own = None if claimed else self._callers.get(name)
        if caller := own or self.vouched_for(Person("", name, name, claimed)):
            return caller
        if claimed:
            raise ConfigError(f"No token can name {name!r}, so it cannot be given groups.")
        if name == ANONYMOUS.name:
            raise ConfigError(
                f"A caller with no key may use nothing, because {self._why_closed}. "
                "Pass --agent NAME, or add an [agents.anonymous] table."
            )
        nor = ", and no group's members match that name" if self.groups.tables else ""
        raise ConfigError(f"There is no [agents.{name}] table{nor}.{suggestion(name, self._callers)}")

    def sources(self, caller: Caller) -> dict[str, GrantConfig]:
        """The tables that the caller's grants come from, by heading, in the order of `Grants.parts`."""
        agent = caller.agent
        own: dict[str, GrantConfig] = {f"agents.{agent}": self.tables[agent.name]} if caller.has_table else {}
        return own | {f"groups.{name}": it for name, it in self.groups.tables.items() if name in agent.groups}

    def renewed(self, caller: Caller) -> Caller:
        """The same caller, unless it dates from before a reload, which may have left it with nothing."""
        if caller.revision is self._revision:
            return caller
        name, person = caller.agent.name, caller.person
        found = self.vouched_for(person) if person else self._callers.get(name)
        found = found or Caller(Agent(name), Grants(), self._revision, person, has_table=False)
        return found if caller.mounts is None else found._replace(mounts=caller.mounts)

    def may_inspect(self, caller: Caller) -> bool:
        """Whether `caller` may read the admin listings."""
        return self.is_open or self.renewed(caller).grants.admin

    def check_usable(self) -> None:
        self._check_key_lengths()
        has_issued_key = self._api_keys.agents() & self._callers.keys()
        if not (self._names_by_key or self._has_issuer or has_issued_key or ANONYMOUS.name in self._callers):
            raise ConfigError(
                f"Nobody could use this gateway: callers need a key, because {self._why_closed}, and none "
                "is set. Set REGLETA_ADMIN_KEY or a key in an [agents.NAME] table, or run "
                "`regleta keys create admin`."
            )

    def remember_keys(self) -> None:
        """Keep the gateway closed from now on, so that a lost variable cannot open it to everyone."""
        if self._names_by_key or self._has_issuer:
            self._data_folder.keys_marker.touch()
            self._api_keys.note_keys_are_set()

    def _grant(self, suspended: Suspended) -> None:
        self.suspended = suspended
        self._revision = object()
        self._callers = {
            name: self._caller(name, self.groups.of(name, table)) for name, table in self.tables.items()
        }
        self._people = lru_cache(MOST_PEOPLE)(self._person)

    def _unless_removed(self, name: str) -> Caller | None:
        return None if name in self.suspended.removed else self._callers.get(name)

    def _person(self, person: Person) -> Caller | None:
        name = person.name
        if name in BUILT_IN or name not in self.tables:
            # Anyone may be called admin at an issuer.
            spellings = self._spellings.get(any_case(name), [name])
            if any_case(name) in BUILT_IN or len(spellings) > 1:
                return None
            name = spellings[0]
        if name in self.suspended.removed or (person.groups_problem and self.groups.tables):
            return None
        if not person.verified and (name != person.name or self.groups.of(name, None)):
            return None  # To leave out just the groups that the name matches would leave out their `deny`.
        groups = self.groups.of(name, self.tables.get(name), person.groups)
        return self._caller(name, groups, person) if groups or name in self.tables else None

    def _caller(self, name: str, groups: tuple[str, ...], person: Person | None = None) -> Caller:
        has_table = name in self.tables
        grants, scopes = self._grants(name if has_table else None, groups)
        if self.suspended.mounts or name in self.suspended.narrowed:
            grants = Grants(approve=grants.approve, admin=grants.admin)
        return Caller(Agent(name, scopes, frozenset(groups)), grants, self._revision, person, has_table)

    def _combine(self, own: str | None, groups: tuple[str, ...]) -> tuple[Grants, frozenset[str]]:
        tables: list[GrantConfig] = [] if own is None else [self.tables[own]]
        tables += [self.groups.tables[group] for group in groups]
        scopes = [scope for table in tables for scope in table.scopes]
        return combined(tables), _EveryScope(scopes) if own == "admin" else frozenset(scopes)

    def _check_key_lengths(self) -> None:
        settings = self._settings
        short = [name for name, key in settings.keys().items() if len(key) < SHORTEST_KEY]
        if not settings.on_loopback:
            why = f"the gateway listens on {settings.host}"
        elif settings.env == "production":
            why = "env is production"
        elif settings.public_url and not is_loopback(urlsplit(settings.public_url).hostname or ""):
            why = "public_url is set"
        else:
            return
        needs = f"a key needs at least {SHORTEST_KEY} characters, because {why}. Make one with "
        if short:
            named = ", ".join("admin_key" if name == "admin" else f"agents.{name}.key" for name in short)
            raise ConfigError(
                f"{named}: {needs}`openssl rand -hex 32`, or remove it and run `regleta keys create AGENT`."
            )

    def _reason_to_close(self, settings: Settings) -> str | None:
        if self._names_by_key:
            return "keys are set"
        if self._has_issuer:
            return "an issuer is set"
        if self._api_keys.keys_were_set:
            return "a gateway on this database has had keys"
        if self._api_keys.ever_used:
            return "keys have been issued"
        if not settings.on_loopback:
            return f"it listens on {settings.host}"
        if settings.env == "production":
            return "env is production"
        if settings.public_url:
            return "public_url is set"
        if settings.allowed_hosts:
            return "allowed_hosts is set"
        if (marker := self._data_folder.keys_marker).exists():
            return f"it has had keys before (to open it again, delete {marker})"
        return None


class Login(NamedTuple):
    """A caller, and how it proved who it is."""

    caller: Caller
    key: str | None = None
    token_holds: Callable[[], bool] | None = None
    """For a token: whether it is still valid."""
    key_digest: str | None = None
    """Of the key, or of the one that a token stands for and ends with."""
    delegated: bool = False
    """Whether it is a token that the gateway gave to an MCP client."""
    credential: str = "token"
    """What the audit calls the key or token."""
    client: str | None = None
    """The name of the client that signed in."""
    admin_only: bool = False
    """Whether it is a session of the console, which serves for nothing else."""


class HasAgents(Protocol):
    agents: Agents


class InForce(HasAgents, Protocol):
    settings: Settings


class Authenticator:
    """Identifies each request's caller, and cancels the request if its key or token stops working."""

    def __init__(
        self,
        in_force: InForce,
        api_keys: ApiKeys,
        catch_up: Callable[[], Awaitable[bool]],
        identify_token: Callable[[str], Awaitable[Login | None]],
        refusals: RefusalLog,
    ) -> None:
        """`catch_up` reads what other processes have stored, and says whether it could."""
        self._in_force = in_force
        self._api_keys = api_keys
        self._catch_up = catch_up
        self._identify_token = identify_token
        self._refusals = refusals
        self.open_requests: dict[anyio.CancelScope, Login] = {}

    async def identify(self, key: str | None, *, administers: bool = False) -> Login | None:
        """None for a missing or wrong key. Any other refusal raises `AuthError`.

        While the mounts are suspended, an admin who `administers` is still let in, to fix that.
        """
        login = self._with_key(key) or (await self._identify_unknown(key) if key else None)
        if login and login.admin_only and not administers:
            raise InvalidToken("A session of the console is for the admin API alone.")
        if (
            login
            and any(suspended := self._in_force.agents.suspended)
            and (
                login.caller.agent.name in suspended.narrowed
                or (suspended.tokens and login.caller.person)
                or (suspended.mounts and not (administers and login.caller.grants.admin))
            )
        ):
            raise CannotCheck(_MISSED_A_RELOAD)
        return login

    def admits_again(self, login: Login) -> bool:
        """Whether `identify` would give this very login for its key. False for a token, which it must check.

        A reload or a suspension makes every `Caller` anew, so the same one is under the same rules.
        """
        agents = self._in_force.agents
        return (
            login.token_holds is None
            and agents.key_holder(login.key_digest) is login.caller
            and not any(agents.suspended)
        )

    def audit_refusal(self, key: str, error: AuthError | None) -> None:
        """For a key or a token that `identify` did not take, in the request that is being served."""
        if not self._in_force.settings.audit:
            return
        unknown = Refusal(str(error or "The key is not known."))
        origin = request_origin.get()
        if origin.client and key[:SHORTEST_KEY] in origin.client:
            origin = origin._replace(client=None)  # It may be a password that was pasted by mistake.
        self._refusals.add(self._api_keys.why_refused(digest_of(key)) or unknown, origin)

    @contextmanager
    def watching(self, scope: anyio.CancelScope, login: Login) -> Iterator[None]:
        """Within it, `scope` is cancelled once the login's key or token no longer holds."""
        self.open_requests[scope] = login
        try:
            yield
        finally:
            del self.open_requests[scope]

    async def sweep(self) -> None:
        for scope, login in list(self.open_requests.items()):
            if self.has_ended(login):
                scope.cancel()

    def has_ended(self, login: Login) -> bool:
        """A key or a token may be revoked or expired, or its holder may have lost a table or a group."""
        was, now = login.caller, self._holder(login)
        return (
            now is None
            or now.identity != was.identity
            or now.has_table < was.has_table
            or not now.agent.groups >= was.agent.groups
            or now.agent.name in self._in_force.agents.suspended.narrowed
        )

    def key_may_be_good(self, login: Login) -> bool:
        """For a request that `sweep` has cancelled: whether the same key may work on a retry."""
        holder = self._in_force.agents.authenticate(login.key, in_use=False)
        return self._api_keys.in_doubt or (holder is not None and holder.identity == login.caller.identity)

    def _with_key(self, key: str | None) -> Login | None:
        agents, digest = self._in_force.agents, None if key is None else digest_of(key)
        caller = agents.key_holder(digest)
        return caller and Login(caller, key, None, digest, False, agents.credential(digest))

    def _holder(self, login: Login) -> Caller | None:
        """Whom the login's key or token stands for by now."""
        agents = self._in_force.agents
        if login.token_holds is None:
            return agents.key_holder(login.key_digest, in_use=False)
        if not login.token_holds():
            return None
        if person := login.caller.person:
            return None if agents.suspended.tokens else agents.vouched_for(person)
        return agents.key_holder(login.key_digest or "", in_use=False)

    async def _identify_unknown(self, key: str) -> Login | None:
        if not key.startswith(KEY_PREFIX):
            return await self._identify_token(key)
        # Another process may have issued it a moment ago.
        caught_up = await self._catch_up()
        if login := self._with_key(key):
            return login
        if not caught_up:
            raise CannotCheck("The key cannot be checked, as the gateway's store cannot be read.")
        return None
