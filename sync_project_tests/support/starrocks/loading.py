"""Stream Load and the transaction interface: what each call does, and what it answers."""

import math
import uuid
from dataclasses import dataclass, field

from .cluster import OPEN, LabelInUse, Transaction
from .errors import StarRocksError, TableDropped
from .faults import Call
from .load_formats import flag
from .load_plan import LOAD_HEADERS, Plan

PARSER_BYTES = 128 << 20  # what a small backend can spare for one load


@dataclass(eq=False)
class Load:
    """One plain load, or one transaction from its begin on."""

    label: str
    database: str
    table: str
    headers: dict = field(repr=False)
    two_phase: bool = False
    rows: int = 0
    deletes: int = 0
    filtered: int = 0
    size: int = 0
    message: str = ""
    error_url: str = ""
    transaction: Transaction | None = field(default=None, repr=False)
    plan: Plan | None = field(default=None, repr=False)
    bodies: list = field(default_factory=list, repr=False)
    busy: bool = field(default=False, repr=False)

    @property
    def outcome(self):
        """The state of its transaction now, or REFUSED if it never had one."""
        return self.transaction.state if self.transaction else "REFUSED"


class Loader:
    def __init__(self, cluster, faults):
        self.cluster, self.faults = cluster, faults
        self.loads = []
        self.error_logs = {}
        self._by_transaction = {}

    def stream_load(self, request, database, table):
        headers = request.headers
        label = headers.get("label") or str(uuid.uuid4())
        if headers.get("enable_merge_commit", "").lower() == "true":
            label = f"merge_commit_{uuid.uuid4()}"
        load = Load(label, database, table, _without_secrets(headers))
        reply = {"Status": "Success", "Message": "OK"}
        try:
            with self.cluster:
                self._begin(request, load)
                load.plan = Plan(request.session(), load.transaction.table, headers)
            load.bodies.append(request.body())
            with self.faults.step(Call("stream_load", database, table, label), request.hang_up) as step:
                self._scan(request, load, step)
                with self.cluster:
                    step.commit(load.transaction)
            if load.outcome == "COMMITTED":
                reply = {"Status": "Publish Timeout", "Message": "publish timeout"}
        except StarRocksError as error:
            self._abort(load, str(error))
            reply = _refusal(error, "Label Already Exists", "Fail")
        except (TableDropped, OSError):
            self._abort(load, "the connection was lost")
            raise
        return (
            {"TxnId": load.transaction.id if load.transaction else -1, "Label": label} | reply | _counts(load)
        )

    def _begin(self, request, load):
        self.loads.append(load)
        session = request.session()
        if load.database not in self.cluster.databases:
            raise StarRocksError(f"unknown database, database={load.database}")
        table = self.cluster.databases[load.database].tables.get(load.table)
        if not table:
            raise StarRocksError(f'unknown table "{load.database}.{load.table}"')
        session.rights.need_on_table("INSERT", table)
        flag(request.headers, "enable_merge_commit")
        load.transaction = self.cluster.begin(table, load.label, _seconds(request.headers, "timeout", 600))

    def _scan(self, request, load, step):
        step.fail_if_told()
        if not load.plan:
            raise StarRocksError(f"transaction {load.label} hasn't send any data yet")
        bodies, load.bodies = load.bodies, []
        load.size = sum(map(len, bodies))
        if self.cluster.version.startswith("3.3.") and 6 * max(map(len, bodies), default=0) > PARSER_BYTES:
            raise StarRocksError("Memory of process exceed limit. Failed to allocate the JSON parser")
        scan = load.plan.scan(bodies)
        load.rows, load.filtered = len(scan.write.operations), len(scan.errors)
        load.deletes = sum(is_delete for is_delete, _ in scan.write.operations)
        if scan.errors:
            name = f"error_log_{uuid.uuid4().hex}"
            self.error_logs[name] = "".join(f"{line}\n" for line in scan.errors[:50])
            load.error_url = f"http://127.0.0.1:{request.port}/api/_load_error_log?file={name}"
        load.plan.check(scan)
        load.transaction.write = scan.write

    def _abort(self, load, reason):
        load.message, load.bodies = reason, []
        if load.transaction:
            with self.cluster:
                self.cluster.abort(load.transaction, reason)

    def state(self, database, label):
        with self.faults.step(Call("state", database, None, label)) as step, self.cluster:
            step.fail_if_told()
            transaction = self.cluster.transaction(database, label)
            return {
                "state": transaction.state if transaction else "UNKNOWN",
                "reason": transaction.reason if transaction else "",
                "status": "OK",
                "code": "0",
                "msg": "Success",
                "message": "OK",
            }

    def on_leader(self, request, op):
        """The reply to a transaction call, or None if the backend has to give it."""
        database, label = request.headers.get("db"), request.headers.get("label")
        if not database or not label:
            raise StarRocksError("Empty label." if database else "No database selected.")
        with self.cluster:
            if database not in self.cluster.databases:
                raise StarRocksError(f"Database[{database}] does not exist.")
            transaction = self.cluster.transaction(database, label)
        if op not in ("commit", "rollback") or (transaction and transaction.state == "PREPARE"):
            return None
        call = Call(
            op, database, transaction.table.name if transaction else request.headers.get("table"), label
        )
        with self.faults.step(call, request.hang_up) as step, self.cluster:
            step.fail_if_told()
            if not transaction:
                raise StarRocksError(f"No transaction found by label {label}")
            message, state = "", transaction.state
            if state == "PREPARED" and op == "commit":
                step.commit(transaction)
                if transaction.state == "COMMITTED":
                    raise StarRocksError("publish timeout: 20000")
            elif state == "PREPARED":
                self.cluster.abort(transaction, "User Aborted")
            elif (state == "ABORTED") == (op == "commit"):
                verb = "commit" if op == "commit" else "abort"
                raise StarRocksError(f"Can not {verb} {state} transaction {transaction.id}, label is {label}")
            else:
                done = "committed" if op == "commit" else "aborted"
                message = f"Transaction {transaction.id} has already {done}, label is {label}"
        return {"Status": "OK", "Message": message, "Label": label, "TxnId": transaction.id}

    def on_backend(self, request, op):
        headers = request.headers
        database, label = headers.get("db", ""), headers.get("label", "")
        if op == "begin":
            load = Load(label, database, headers.get("table", ""), _without_secrets(headers), two_phase=True)
        else:
            with self.cluster:
                known = database in self.cluster.databases
                load = self._by_transaction.get(known and self.cluster.transaction(database, label))
                if not load or load.outcome != "PREPARE":
                    return {
                        "Status": "TXN_NOT_EXISTS",
                        "Message": f"transaction with label {label} not exists",
                    }
                if load.busy and op != "rollback":
                    message = "Transaction in processing, please retry later"
                    return {"Status": "TXN_IN_PROCESSING", "Label": label, "Message": message}
                load.busy = True
        try:
            body = self._receive(request, load) if op == "load" else None
            with self.faults.step(Call(op, database, load.table, label), request.hang_up) as step:
                reply = self._advance(request, load, op, step, body)
        except StarRocksError as error:
            self._abort(load, str(error))
            reply = _refusal(error, "LABEL_ALREADY_EXISTS", "INTERNAL_ERROR")
            return reply | ({"ErrorURL": load.error_url} if load.error_url else {})
        finally:
            load.busy = False
        return {"Status": "OK", "Message": "", "Label": label, "TxnId": load.transaction.id} | reply

    def _receive(self, request, load):
        headers = request.headers
        with self.cluster:
            session = request.session()
            if headers.get("table") != load.table:
                raise StarRocksError(
                    f"Request table {headers.get('table')} not equal transaction table {load.table}"
                )
            if not load.plan:
                load.plan = Plan(session, load.transaction.table, headers)
                load.headers |= _without_secrets(headers)
            for name in LOAD_HEADERS:
                if name in headers and headers[name] != load.headers.get(name):
                    raise StarRocksError(f"load request's {name} not equal to that of the first load")
        try:
            return request.body()
        except (TableDropped, OSError):
            self._abort(load, "the connection was lost")
            raise

    def _advance(self, request, load, op, step, body):
        step.fail_if_told()
        if op in ("prepare", "commit"):
            self._scan(request, load, step)
        with self.cluster as cluster:
            if op == "begin":
                self._begin(request, load)
                self._by_transaction[load.transaction] = load
            transaction = load.transaction
            if transaction.state not in OPEN:
                raise StarRocksError(f"current transaction is aborted: {transaction.reason}")
            transaction.idle_deadline = cluster.time() + _seconds(
                load.headers, "idle_transaction_timeout", math.inf
            )
            if op == "load":
                load.bodies.append(body)
                return {"LoadBytes": len(body), "StreamLoadPlanTimeMs": 0, "ReceivedDataTimeMs": 0}
            if op == "rollback":
                cluster.abort(transaction, "User Aborted")
            elif op == "prepare":
                transaction.deadline = cluster.time() + _seconds(request.headers, "prepared_timeout", 86400)
                transaction.state, transaction.idle_deadline = "PREPARED", math.inf
            elif op == "commit":
                step.commit(transaction)
                if transaction.state == "COMMITTED":
                    return {"Status": "PUBLISH_TIMEOUT", "Message": "publish timeout"}
        return _counts(load) if op in ("prepare", "commit") else {}


def _without_secrets(headers):
    return {name: value for name, value in headers.items() if name != "authorization"}


def _seconds(headers, name, default):
    if name in headers and not headers[name].isdigit():
        raise StarRocksError(f"Invalid {name} format")
    return int(headers[name]) if name in headers else default


def _refusal(error, duplicate, otherwise):
    if isinstance(error, LabelInUse):
        return {"Status": duplicate, "ExistingJobStatus": error.job_status, "Message": str(error)}
    return {"Status": otherwise, "Message": str(error)}


def _counts(load):
    return {
        "NumberTotalRows": load.rows + load.filtered,
        "NumberLoadedRows": load.rows,
        "NumberFilteredRows": load.filtered,
        "NumberUnselectedRows": 0,
        "LoadBytes": load.size,
        **dict.fromkeys(
            ("LoadTimeMs", "StreamLoadPlanTimeMs", "WriteDataTimeMs", "CommitAndPublishTimeMs"), 0
        ),
    } | ({"ErrorURL": load.error_url} if load.error_url else {})
