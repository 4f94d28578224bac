"""What becomes of each option of Flink and its connectors that is not one of ours under the same name.

It stands for one of ours, has no effect, or is refused. Scripts, pipelines and the manual all read this table.
"""

from collections.abc import Mapping
from dataclasses import dataclass

SET = "SET"


@dataclass(frozen=True)
class Rule:
    """A key that ends in * covers all that start so.

    `values` has those that are taken, each with its value for `ours`. An empty one has no effect.
    With None, any value is taken.
    """

    keys: tuple[str, ...]
    reason: str = ""
    ours: str = ""
    values: Mapping[str, str] | None = None


def _same(keys: str, ours: str, **values: str) -> Rule:
    return Rule(tuple(keys.split()), "", ours, values or None)


def _no_effect(keys: str, reason: str, only: str = "") -> Rule:
    return Rule(tuple(keys.split()), reason, values=dict.fromkeys(only.split(), "") or None)


def _refused(keys: str, reason: str) -> Rule:
    return Rule(tuple(keys.split()), reason, values={})


def _under(prefix: str, names: str) -> str:
    return " ".join(prefix + name for name in names.split())


_BATCHES = "A batch holds whole transactions, and is cut by time and by size."
_RETRIES = "A sync keeps its own connections, and reconnects for as long as it runs."
_CHUNKS = "A copy cuts its own chunks, takes no lock, and is made exact by the log."
_NEW_TABLES = "New tables always join while the sync runs."
_PARALLEL = "'parallelism.default' and the source's 'connection.pool.size' set how parallel a copy is."
_BY_TYPE = "The catalog's type picks the connector."
_EQUAL = "The target would differ from the source."
_NO_DRIVER = "There is no JDBC driver here."
_TINYINT = "catalog.table.treat-tinyint1-as-boolean"
_JDBC = "jdbc.properties."

_LOOKUPS = (
    _no_effect(
        """lookup.max-retries lookup.async async lookup.partial-cache.expire-after-access cacheempty
        lookup.partial-cache.cache-missing-key lookup.cache.caching-missing-key cachereloadtimeblacklist
        lookup.max-join-rows maxjoinrows lookup.filter-push-down.enabled lookup.cache-type""",
        "Lookups go in batches, find one row at most, and are cached by size and age alone.",
    ),
)

_DELETES = (
    _same("sink.ignore-delete", "ignoredelete"),
    _no_effect("sink.ignore-delete-mode", "A deleted row and the old row of a changed key go alike.", "all"),
)

_JDBC_CONNECTOR = (
    *_LOOKUPS,
    *_DELETES,
    _no_effect("driver", _NO_DRIVER),
    _no_effect("compatible-mode", "Only MySQL's dialect is spoken.", "mysql"),
    _no_effect("connection.max-retry-timeout sink.max-retries", _RETRIES),
    _no_effect("scan.fetch-size scan.auto-commit scan.partition.column scan.partition.num", _CHUNKS),
    _no_effect(
        "filter.handling.policy source.extend-type.enabled",
        "The sync decides which filters a source is sent, and how its types are read.",
    ),
    _refused(
        "scan.partition.lower-bound scan.partition.upper-bound",
        "It leaves rows out, and does so only in the WITH of a 'jdbc' table. Put the bounds in a WHERE.",
    ),
    _no_effect("sink.buffer-flush.max-rows sink.buffer-flush.batch-size", _BATCHES),
    _no_effect("sink.parallelism", _PARALLEL),
)

_MYSQL_DRIVER = (
    _same(f"{_JDBC}usessl", "ssl-mode", true="required", false="disabled"),
    _same(f"{_JDBC}requiressl", "ssl-mode", true="required", false=""),
    _same(f"{_JDBC}sslmode", "ssl-mode"),
    _no_effect(f"{_JDBC}verifyservercertificate", "'ssl-mode' says what is verified.", "false"),
    _no_effect(
        _under(
            _JDBC,
            """allowpublickeyretrieval characterencoding charactersetresults useunicode autoreconnect
            failoverreadonly maxreconnects rewritebatchedstatements allowmultiqueries useserverprepstmts
            cacheprepstmts prepstmtcachesize prepstmtcachesqllimit usecursorfetch defaultfetchsize
            usecompression connecttimeout sockettimeout tcpkeepalive useinformationschema useaffectedrows
            nullcatalogmeanscurrent uselegacydatetimecode usejdbccomplianttimezoneshift enabledtlsprotocols
            autoreconnectforpools uselocalsessionstate allowloadlocalinfile maxallowedpacket
            useoldaliasmetadatabehavior nullnamepatternmatchesall""",
        ),
        _NO_DRIVER,
    ),
    _no_effect(
        f"{_JDBC}zerodatetimebehavior", "Zero dates have rules of their own.", "convert_to_null exception"
    ),
)
_OTHER_PROPERTIES = _refused(f"{_JDBC}*", f"{_NO_DRIVER} For TLS, use 'ssl-mode' and 'ssl-ca'.")

_MYSQL = (
    _no_effect("connector", _BY_TYPE, "mysql-cdc mysql"),
    _no_effect(
        _under(
            "scan.incremental.",
            """snapshot.enabled snapshot.chunk.key-column snapshot.backfill.skip close-idle-reader.enabled
            snapshot.unbounded-chunk-first.enabled snapshot.metadata.release.enabled""",
        )
        + """ scan.snapshot.fetch.size chunk-meta.group.size chunk-key.even-distribution.factor.*
        split-key.even-distribution.factor.* debezium.snapshot.locking.mode debezium.snapshot.fetch.size
        debezium.min.row.count.to.stream.results debezium.min.row.count.to.stream.result
        debezium.snapshot.lock.timeout.ms debezium.snapshot.max.threads debezium.snapshot.delay.ms""",
        _CHUNKS,
    ),
    _no_effect("scan.newly-added-table.enabled scan.binlog.newly-added-table.enabled", _NEW_TABLES),
    _no_effect(
        "connect.max-retries heartbeat.interval debezium.heartbeat.interval.ms debezium.connect.*", _RETRIES
    ),
    _no_effect(
        """scan.only.deserialize.captured.tables.changelog.enabled scan.parallel-deserialize-changelog.*
        debezium.scan.only.deserialize.captured.tables.changelog.enable debezium.max.batch.size
        debezium.max.queue.size debezium.max.queue.size.in.bytes debezium.poll.interval.ms
        debezium.binlog.buffer.size debezium.offset.flush.* debezium.tombstones.on.delete
        debezium.database.server.name""",
        "A reader of our own decodes the synced tables alone, a batch ahead.",
    ),
    _no_effect(
        """scan.parse.online.schema.changes.enabled include-comments.enabled debezium.include.schema.changes
        debezium.database.history.* debezium.schema.history.*""",
        "Schema changes and comments are always followed.",
    ),
    _no_effect("use.legacy.json.format", "JSON is spelt as MySQL spells it."),
    _no_effect("rds.*", "Archived binlogs are not read. A table whose log is gone is copied again."),
    _no_effect(
        """debezium.event.deserialization.failure.handling.mode debezium.inconsistent.schema.handling.mode
        debezium.event.processing.failure.handling.mode""",
        "No event is skipped. A table whose events cannot be read is copied again.",
    ),
    _no_effect(
        "debezium.decimal.handling.mode debezium.bigint.unsigned.handling.mode",
        "Numbers are always exact.",
        "precise string long",
    ),
    _no_effect("debezium.binary.handling.mode", "Bytes stay bytes. Encode them in the query.", "none bytes"),
    _no_effect("debezium.skipped.operations", f"{_EQUAL} To keep deleted rows, use 'ignoredelete'.", "none"),
    _no_effect(
        "debezium.snapshot.mode", "'scan.startup.mode' says where a table starts.", "initial when_needed"
    ),
    _refused("debezium.*", "There is no Debezium here."),
    _no_effect(
        "scan.startup.specific-offset.skip-events scan.startup.specific-offset.skip-rows",
        "A start is between transactions.",
        "0",
    ),
    _no_effect(
        "scan.read-changelog-as-append-only.enabled",
        "Changes are applied, not appended. To keep them all, use 'sink.mode' = 'history'.",
        "false",
    ),
    _no_effect("sink.ignore-null-when-update", "A NULL overwrites like any other value.", "false"),
    _same(f"treat-tinyint1-as-boolean.enabled {_JDBC}tinyint1isbit", _TINYINT),
    _same(f"{_JDBC}servertimezone {_JDBC}connectiontimezone", "server-time-zone"),
    *_MYSQL_DRIVER,
    _OTHER_PROPERTIES,
    *_JDBC_CONNECTOR,
)

_POSTGRES = (
    _no_effect("connector", _BY_TYPE, "postgres postgresql jdbc"),
    _same("sink.buffer-flush.interval", "sink.buffer-flush.interval-ms"),
    _same(f"{_JDBC}currentschema", "schemaname"),
    _same(f"{_JDBC}sslmode", "ssl-mode"),
    _same(f"{_JDBC}ssl", "ssl-mode", true="verify-full", false=""),
    _same(f"{_JDBC}sslrootcert", "ssl-ca"),
    _no_effect(
        _under(
            _JDBC,
            """rewritebatchedinserts stringtype applicationname connecttimeout sockettimeout logintimeout
            tcpkeepalive preparethreshold defaultrowfetchsize binarytransfer useunicode characterencoding
            usessl autoreconnect servertimezone""",
        ),
        _NO_DRIVER,
    ),
    _OTHER_PROPERTIES,
    *_JDBC_CONNECTOR,
)

_HOLOGRES = (
    _no_effect("connector", _BY_TYPE, "hologres"),
    _same("source.binlog", "binlog"),
    _same(
        "source.binlog.startup-mode",
        "binlogstartupmode",
        initial="initial",
        earliest_offset="earliestoffset",
        timestamp="timestamp",
    ),
    _same("source.binlog.change-log-mode", "cdcmode", all="true", upsert="true", all_as_append_only="false"),
    _same(
        "sink.on-conflict-action",
        "mutatetype",
        **{f"insert_or_{verb}": f"insertor{verb}" for verb in ("update", "replace", "ignore")},
    ),
    _same(
        "sink.delete-strategy",
        "ignoredelete",
        ignore_delete="true",
        delete_row_on_pk="false",
        changelog_standard="false",
    ),
    _same("sink.type-normalize-strategy", "enabletypenormalization", standard="false", broaden="true"),
    _same("jdbcwriteflushinterval sink.insert.flush-interval-ms", "sink.buffer-flush.interval-ms"),
    _same("connection.ssl.mode", "ssl-mode"),
    _same("connection.ssl.root-cert.location", "ssl-ca"),
    _no_effect(
        """sdkmode sink.write-mode source.binlog.read-mode userpcmode bulkload jdbccopywritemode
        jdbccopywriteformat sink.copy.format jdbcuselegacyputhandler sink.insert.legacy-put-handler
        connection.fixed connection.fixed.enabled fixedconnectionmode connection.direct
        connection.direct.enabled jdbcdirectconnect serverless-computing.* serverless-computing-query-priority
        reshuffle-by-holo-distribution-key.enabled sink.reshuffle-by-holo-distribution-key.enabled
        field_delimiter sink.stage.* sink.api-version-v2.enabled sink.affect-rows.enabled
        sink.dirty-data-check.enabled""",
        "Hologres is read and written in one way, through its SQL port.",
    ),
    _no_effect(
        """connectionsize connectionpoolname connection.pool.size connection.pool.name connection.max-idle-ms
        jdbcconnectionmaxidlems jdbcretrycount jdbcretrysleepinitms jdbcretrysleepstepms retry-count
        retry-sleep-step-ms jdbcmetacachettl jdbcmetaautorefreshfactor meta-cache-ttl-ms binlogmaxretrytimes
        binlogretryintervalms source.binlog.request-timeout-ms connection.meta-cache-ttl-ms
        statement-timeout-seconds""",
        _RETRIES,
    ),
    _no_effect(
        """jdbcwritebatchsize jdbcwritebatchbytesize jdbcwritebatchtotalbytesize sink.insert.batch-size
        sink.insert.batch-byte-size jdbcrewritebatcheddeletes jdbcrewritesqlmaxbatchsize deduplication.enabled
        sink.deduplication.enabled aggressive.enabled sink.aggressive-flush.enabled sink.aggressive.enabled
        sink.insert.batch-total-byte-size hold-on-update-before.enabled sink.hold-on-update-before.enabled""",
        _BATCHES,
    ),
    _no_effect(
        """binlogbatchreadsize source.binlog.batch-size source.binlog.project-columns.enabled upsertsource
        source.binlog.compression.enabled source.binlog.filter-push-down.enabled jdbcbinlogslotname
        jdbcscanfetchsize jdbcscantimeoutseconds jdbcscantransactionsessiontimeoutseconds source.scan.*
        enable_filter_push_down jdbcreadbatchsize jdbcreadbatchqueuesize jdbcreadtimeoutms jdbcreadretrycount
        source.filter-push-down.enabled lookup.read.* partition-binlog-lateness-timeout-minutes
        source.binlog.partition-binlog-lateness-timeout-minutes""",
        "Reads pick their own sizes and timeouts, and rows are filtered afterwards.",
    ),
    _no_effect(
        "createparttable sink.create-missing-partition partitionrouter",
        "Partitions are written in one way, with it or without.",
    ),
    _no_effect(
        "partial-insert.enabled sink.partial-insert.enabled",
        "An INSERT into a catalog's table writes only the columns that it lists.",
        "true false",
    ),
    _no_effect(
        """jdbcenabledefaultfornotnullcolumn sink.default-for-not-null-column.enabled
        remove-u0000-in-text.enabled sink.remove-u0000-in-text.enabled""",
        "A NULL in a NOT NULL column stops the table, and a zero byte in text is treated as on PostgreSQL.",
    ),
    _no_effect(
        "property-version type-mapping.timestamp-converting.legacy",
        "Defaults and times are the same in every version.",
    ),
    _no_effect("sink.parallelism", _PARALLEL),
    _no_effect(
        """ignorenullwhenupdate sink.ignore-null-when-update.enabled
        sink.ignore-null-when-update-by-expr.enabled""",
        "A NULL that does not overwrite would leave the target unlike the source.",
        "false",
    ),
    _no_effect("insertifnotexists lookup.insert-if-not-exists", "A lookup never writes.", "false"),
    _no_effect(
        "scan.prefer.physical-column.over.metadata-column", "A metadata column needs its name.", "false"
    ),
    _no_effect("partition-binlog.mode source.binlog.partition-binlog-mode", "Name one partition.", "disable"),
    _refused("partition-values-to-read source.binlog.partition-values-to-read", "Name one partition."),
    _refused(
        """check-and-put.* sink.check-and-put.* sink.insert.check-and-put.* sink.insert.conflict-update-set
        sink.insert.conflict-where""",
        f"Updates cannot be made conditional. {_EQUAL}",
    ),
    *_DELETES,
    *_LOOKUPS,
)

_STARROCKS = (
    _no_effect("connector", _BY_TYPE, "starrocks"),
    _same("sink.io.thread-count", "sink.parallelism"),
    _no_effect(
        _under(
            "sink.properties.",
            """format column_separator row_delimiter strip_outer_array ignore_json_size enclose escape
            compression""",
        )
        + " sink.wrap-json-as-array",
        "Rows always travel as JSON, which no value can break.",
    ),
    _no_effect(
        """sink.version sink.use.new-api sink.use.new-sink-api sink.at-least-once.use-transaction-stream-load
        sink.exactly-once.* sink.properties.enable_merge_commit sink.properties.merge_commit_*
        sink.merge-commit.*""",
        "'sink.semantic' picks the interface.",
    ),
    _no_effect(
        """sink.chunk-limit sink.scan-frequency.ms sink.buffer-flush.enqueue-timeout-ms
        sink.metric.histogram-window-size sink.properties.load_mem_limit sink.properties.exec_mem_limit
        sink.properties.log_rejected_record_num sink.sanitize-error-log table.schema-change.timeout
        sink.properties.prepared_timeout sink.publish-timeout.ms sink.properties.timezone""",
        "Loads have buffers, limits and logs of their own, and call no function.",
    ),
    _no_effect("unicode-char.max-bytes", "Text columns have room for any character."),
    _no_effect("sink.ignore.update-before", "The old row goes whenever a key changes.", "true false"),
    _no_effect(
        "sink.properties.partial_update sink.properties.partial_update_mode",
        "An INSERT writes only the columns that its table declares, or that it lists.",
    ),
    _refused(
        "sink.properties.* scan.columns scan.filter",
        "Filter and compute in the query. A connector table's 'sink.properties.columns' may list what it declares.",
    ),
    _no_effect(
        "scan-url scan.connect.timeout-ms scan.params.* scan.max-retries scan.be-host-mapping-list",
        "Lookups go through the SQL port.",
    ),
    *_MYSQL_DRIVER,
    _no_effect(f"{_JDBC}servertimezone", _NO_DRIVER),
    _OTHER_PROPERTIES,
    *_LOOKUPS,
)

_SETTINGS = (
    _no_effect(
        _under(
            "execution.checkpointing.",
            """aligned-checkpoint-timeout checkpoints-after-tasks-finish.enabled dir incremental min-pause
            externalized-checkpoint-retention interval-during-backlog max-concurrent-checkpoints num-retained
            savepoint-dir storage tolerable-failed-checkpoints unaligned unaligned.* local-backup.*
            file-merging.*""",
        )
        + " state.* execution.savepoint.* execution.state-recovery.* restart-strategy restart-strategy.*",
        "The checkpoint is kept in the target, with the rows, and a new run resumes from it.",
    ),
    _no_effect(
        "execution.runtime-mode",
        "A source says whether it is followed. To catch up and then stop, use run --once.",
        "streaming automatic batch",
    ),
    _no_effect("table.exec.resource.default-parallelism", _PARALLEL),
    _no_effect(
        """pipeline.* taskmanager.* jobmanager.* yarn.* kubernetes.* rest.* env.* heartbeat.* metrics.*
        execution.target execution.attached execution.buffer-timeout sql-client.* table.dml-sync
        execution.shutdown-on-attached-exit sql-gateway.* table.display.* classloader.* cluster.* slot.*
        high-availability high-availability.* akka.* pekko.* web.* security.* fs.*""",
        "There is no Flink cluster or client here.",
    ),
    _no_effect(
        """table.optimizer.* table.exec.mini-batch.* table.exec.state.ttl table.exec.source.idle-timeout
        table.exec.source.cdc-events-duplicate table.exec.sink.upsert-materialize table.exec.sink.keyed-shuffle
        table.exec.async-lookup.* table.dynamic-table-options.enabled table.generated-code.max-length
        table.exec.uid.* table.exec.spill-compression.* table.exec.sink.rowtime-inserter""",
        "Changes are always batched and applied in order, and no operator keeps state.",
    ),
    _no_effect("table.cdas.scan.newly-added-table.enabled", _NEW_TABLES),
    _no_effect("table.sql-dialect", "Scripts are in Flink's own dialect.", "default"),
    _no_effect("table.exec.sink.not-null-enforcer", "No row is dropped. Filter with WHERE.", "error"),
    _no_effect("table.exec.sink.type-length-enforcer", "No text is cut or padded. Use CAST.", "ignore"),
    _no_effect("table.exec.legacy-cast-behaviour", "For a cast that gives NULL, use TRY_CAST.", "disabled"),
)

# By catalog type. The first rule that covers a key counts.
RULES: Mapping[str, tuple[Rule, ...]] = {
    "mysql": _MYSQL,
    "postgres": _POSTGRES,
    "hologres": _HOLOGRES,
    "starrocks": _STARROCKS,
    "duckdb": (_no_effect("sink.parallelism", _PARALLEL),),
    "iceberg": (
        _no_effect("sink.parallelism", _PARALLEL),
        _no_effect("sink.compaction.*", "Small files are always merged."),
        _no_effect("job.id.prefix", "A commit is known by the position that it carries."),
        _no_effect("io-impl", "pyiceberg picks its own by the warehouse's scheme."),
        _no_effect("cache-enabled cache.* clients property-version", "They tune Iceberg's Java client."),
        _no_effect("s3.path-style-access", "An 's3.endpoint' is addressed by path.", "true"),
        _refused(
            "catalog-impl hadoop.conf.* hadoop-conf-dir hive-conf-dir", "It needs a JVM. See docs/iceberg.md."
        ),
    ),
    SET: _SETTINGS,
}


def rule_for(kind: str, key: str) -> Rule | None:
    for rule in RULES[kind]:
        if any(key == own or (own.endswith("*") and key.startswith(own[:-1])) for own in rule.keys):
            return rule
    return None
