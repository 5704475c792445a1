//! Hive's `ThriftHiveMetastore`. Hive 4 wraps most arguments in a request, and older clients pass them bare.

mod catalog;
mod transactions;

pub use catalog::*;
pub use transactions::*;

use crate::Ignored;

service! {
    set_ugi(1: user: String, 2: groups: Vec<String>) -> Vec<String> [Meta];
    get_meta_conf "getMetaConf" (1: key: String) -> String [Meta];
    get_config_value(1: key: String, 2: default: String) -> String [Meta];
    flush_cache "flushCache" () -> () [];
    get_catalogs() -> Names [Meta];
    get_all_functions() -> NoItems [Meta];
    get_functions() -> Vec<String> [Meta];
    get_materialized_views_for_rewriting() -> Vec<String> [Meta];
    get_all_materialized_view_objects_for_rewriting() -> Vec<Table> [Meta];
    get_event_id "get_current_notificationEventId" () -> EventId [];
    fire_listener_event() -> Ignored [];
    add_write_notification_log() -> Ignored [];
    add_write_notification_log_in_batch() -> Ignored [];
    get_table_statistics_req() -> NoItems [NoSuchObject Meta];
    get_partitions_statistics_req() -> PartitionStatistics [NoSuchObject Meta];
    get_aggr_stats_for() -> AggregateStatistics [NoSuchObject Meta];
    set_aggr_stats_for() -> bool [NoSuchObject InvalidObject Meta];
    update_transaction_statistics() -> () [Meta];

    get_all_databases() -> Vec<String> [Meta];
    get_databases(1: pattern: String) -> Vec<String> [Meta];
    get_databases_req(1: request: GetDatabases) -> Databases [Meta];
    get_database(1: name: String) -> Database [NoSuchObject Meta];
    get_database_req(1: request: GetDatabase) -> Database [NoSuchObject Meta];
    create_database(1: database: Database) -> () [AlreadyExists InvalidObject Meta];
    create_database_req(1: database: Database) -> () [AlreadyExists InvalidObject Meta];
    alter_database(1: name: String, 2: database: Database) -> () [Meta NoSuchObject];
    alter_database_req(1: request: AlterDatabase) -> () [Meta NoSuchObject];
    drop_database(1: name: String, 2: delete_data: bool, 3: cascade: bool) -> () [NoSuchObject InvalidOperation Meta];
    drop_database_req(1: request: DropDatabase) -> () [NoSuchObject InvalidOperation Meta];

    get_all_tables(1: database: String) -> Vec<String> [Meta];
    get_tables(1: database: String, 2: pattern: String) -> Vec<String> [Meta];
    get_tables_by_type(1: database: String, 2: pattern: String, 3: kind: String) -> Vec<String> [Meta];
    get_table_meta(1: databases: String, 2: tables: String, 3: kinds: Vec<String>) -> Vec<TableMeta> [Meta];
    get_table(1: database: String, 2: table: String) -> Table [Meta NoSuchObject];
    get_table_req(1: request: GetTable) -> OneTable [Meta NoSuchObject];
    get_table_objects_by_name_req(1: request: GetTables) -> Tables [Meta InvalidOperation NoSuchObject];
    get_fields(1: database: String, 2: table: String) -> Vec<FieldSchema> [Meta NoSuchObject];
    get_fields_req(1: request: OfCatalogTable) -> Fields [Meta NoSuchObject];
    get_schema(1: database: String, 2: table: String) -> Vec<FieldSchema> [Meta NoSuchObject];
    get_schema_req(1: request: OfCatalogTable) -> Fields [Meta NoSuchObject];
    create_table(1: table: Table) -> () [AlreadyExists InvalidObject Meta NoSuchObject];
    create_table_with_environment_context(1: table: Table) -> () [AlreadyExists InvalidObject Meta NoSuchObject];
    create_table_with_constraints(
        1: table: Table, 2: primary: Vec<PrimaryKey>, 3: foreign: Vec<ForeignKey>, 4: unique: Vec<Unique>,
        5: not_null: Vec<NotNull>, 6: defaults: Vec<Rule>, 7: checks: Vec<Rule>
    ) -> () [AlreadyExists InvalidObject Meta NoSuchObject];
    create_table_req(1: request: CreateTable) -> () [AlreadyExists InvalidObject Meta NoSuchObject];
    translate_table_dryrun(1: request: CreateTable) -> Table [AlreadyExists InvalidObject Meta NoSuchObject];
    alter_table(1: database: String, 2: name: String, 3: table: Table) -> () [InvalidOperation Meta];
    alter_table_with_environment_context(1: database: String, 2: name: String, 3: table: Table, 4: context: Context) -> () [InvalidOperation Meta];
    alter_table_req(1: request: AlterTable) -> Ignored [InvalidOperation Meta];
    truncate_table_req(1: request: Truncate) -> Ignored [Meta];
    drop_table(1: database: String, 2: table: String, 3: delete_data: bool) -> () [NoSuchObject Meta];
    drop_table_with_environment_context(1: database: String, 2: table: String, 3: delete_data: bool) -> () [NoSuchObject Meta];
    drop_table_req(1: request: DropTable) -> () [NoSuchObject Meta];

    get_all_table_constraints(1: request: GetConstraints) -> AllConstraints [Meta NoSuchObject];
    get_primary_keys(1: request: OfTable) -> PrimaryKeys [Meta NoSuchObject];
    get_foreign_keys(1: request: GetForeignKeys) -> ForeignKeys [Meta NoSuchObject];
    get_unique_constraints(1: request: OfCatalogTable) -> Uniques [Meta NoSuchObject];
    get_not_null_constraints(1: request: OfCatalogTable) -> NotNulls [Meta NoSuchObject];
    get_default_constraints(1: request: OfCatalogTable) -> Rules [Meta NoSuchObject];
    get_check_constraints(1: request: OfCatalogTable) -> Rules [Meta NoSuchObject];

    get_partition(1: database: String, 2: table: String, 3: values: Vec<String>) -> Partition [Meta NoSuchObject];
    get_partition_with_auth(1: database: String, 2: table: String, 3: values: Vec<String>) -> Partition [Meta NoSuchObject];
    get_partition_by_name(1: database: String, 2: table: String, 3: name: String) -> Partition [Meta NoSuchObject];
    get_partition_req(1: request: GetPartitionsByValues) -> OnePartition [Meta NoSuchObject];
    get_partitions(1: database: String, 2: table: String, 3: limit: Option<i16>) -> Vec<Partition> [NoSuchObject Meta];
    get_partitions_with_auth(1: database: String, 2: table: String, 3: limit: Option<i16>) -> Vec<Partition> [NoSuchObject Meta];
    get_partitions_req(1: request: GetPartitions) -> Partitions [NoSuchObject Meta];
    get_partitions_ps(1: database: String, 2: table: String, 3: values: Vec<String>, 4: limit: Option<i16>) -> Vec<Partition> [Meta NoSuchObject];
    get_partitions_ps_with_auth(1: database: String, 2: table: String, 3: values: Vec<String>, 4: limit: Option<i16>) -> Vec<Partition> [NoSuchObject Meta];
    get_partitions_ps_with_auth_req(1: request: GetPartitionsByValues) -> Partitions [Meta NoSuchObject];
    get_partitions_by_names(1: database: String, 2: table: String, 3: names: Vec<String>) -> Vec<Partition> [Meta NoSuchObject];
    get_partitions_by_names_req(1: request: GetPartitionsByNames) -> Partitions [Meta NoSuchObject];
    get_partitions_by_filter(1: database: String, 2: table: String, 3: filter: String, 4: limit: Option<i16>) -> Vec<Partition> [Meta NoSuchObject];
    get_partitions_by_filter_req(1: request: GetPartitionsByFilter) -> Vec<Partition> [Meta NoSuchObject];
    get_num_partitions_by_filter(1: database: String, 2: table: String, 3: filter: String) -> i32 [Meta NoSuchObject];
    get_partition_names(1: database: String, 2: table: String, 3: limit: Option<i16>) -> Vec<String> [NoSuchObject Meta];
    fetch_partition_names_req(1: request: GetPartitions) -> Vec<String> [NoSuchObject Meta];
    get_partition_names_ps(1: database: String, 2: table: String, 3: values: Vec<String>, 4: limit: Option<i16>) -> Vec<String> [Meta NoSuchObject];
    get_partition_names_ps_req(1: request: GetPartitionsByValues) -> Names [Meta NoSuchObject];
    add_partition(1: partition: Partition) -> Partition [InvalidObject AlreadyExists Meta];
    add_partition_with_environment_context(1: partition: Partition) -> Partition [InvalidObject AlreadyExists Meta];
    partition_name_has_valid_characters(1: values: Vec<String>) -> bool [Meta];
    add_partitions(1: partitions: Vec<Partition>) -> i32 [InvalidObject AlreadyExists Meta];
    add_partitions_req(1: request: AddPartitions) -> Partitions [InvalidObject AlreadyExists Meta];
    alter_partition(1: database: String, 2: table: String, 3: partition: Partition) -> () [InvalidOperation Meta];
    alter_partition_with_environment_context(1: database: String, 2: table: String, 3: partition: Partition) -> () [InvalidOperation Meta];
    alter_partitions_with_environment_context(1: database: String, 2: table: String, 3: partitions: Vec<Partition>) -> () [InvalidOperation Meta];
    alter_partitions_req(1: request: AlterPartitions) -> Ignored [InvalidOperation Meta];
    drop_partition(1: database: String, 2: table: String, 3: values: Vec<String>, 4: delete_data: bool) -> bool [NoSuchObject Meta];
    drop_partition_by_name(1: database: String, 2: table: String, 3: name: String, 4: delete_data: bool) -> bool [NoSuchObject Meta];
    drop_partition_req(1: request: DropPartition) -> bool [NoSuchObject Meta];
    drop_partitions_req(1: request: DropPartitions) -> Partitions [NoSuchObject Meta];

    open_txns(1: request: OpenTxns) -> Ids [];
    get_open_txns() -> ValidTxns [];
    get_open_txns_req(1: excluded: TxnTypes) -> ValidTxns [];
    get_open_txns_info() -> TxnInfos [];
    commit_txn(1: request: CommitTxn) -> () [NoSuchTxn TxnAborted];
    abort_txn(1: request: Id) -> () [NoSuchTxn];
    abort_txns(1: request: Ids) -> () [NoSuchTxn];
    heartbeat(1: request: Heartbeat) -> () [NoSuchLock NoSuchTxn TxnAborted];
    heartbeat_txn_range(1: request: TxnRange) -> LostTxns [];
    get_valid_write_ids(1: request: GetWriteIds) -> WriteIds [NoSuchTxn Meta];
    add_write_ids_to_min_history(1: txn: i64, 2: lowest_open: std::collections::BTreeMap<String, i64>) -> () [Meta];
    allocate_table_write_ids(1: request: AllocateWriteIds) -> Allocations [NoSuchTxn TxnAborted Meta];
    add_dynamic_partitions(1: request: DynamicPartitions) -> () [NoSuchTxn TxnAborted];
    get_latest_txnid_in_conflict(1: txn: i64) -> i64 [Meta];
    lock(1: request: Lock) -> Locked [NoSuchTxn TxnAborted];
    check_lock(1: request: Id) -> Locked [NoSuchTxn TxnAborted NoSuchLock];
    unlock(1: request: Id) -> () [NoSuchLock TxnOpen];
    show_locks(1: request: ShowLocks) -> LockInfos [];

    compact(1: request: Compact) -> () [];
    compact2(1: request: Compact) -> Queued [];
    show_compact(1: request: ShowCompactions) -> Compactions [];
    abort_compactions "abort_Compactions" (1: request: Ids) -> AbortedCompactions [];
    find_next_compact(1: worker: String) -> NextJob [Meta];
    find_next_compact2(1: request: FindJob) -> NextJob [Meta];
    update_compactor_state(1: job: Job, 2: txn: i64) -> () [];
    mark_compacted(1: job: Job) -> () [Meta];
    mark_failed(1: job: Job) -> () [Meta];
    mark_refused(1: job: Job) -> () [Meta];
}
