//! Reading Hive's catalog.

use std::hash::{DefaultHasher, Hash, Hasher};

use skep_core::TableName;
use skep_thrift::metastore::{self as wire, Service};

use super::{HiveMetastore, found};
use crate::*;

/// Hive withholds insert-only tables from a client that does not say that it knows them.
fn capabilities() -> wire::Capabilities {
    wire::Capabilities { values: vec![wire::ClientCapability::INSERT_ONLY_TABLES] }
}

/// What Skep can do, in the words of Hive 4's `MetastoreDefaultTransformer`. Without them it creates no transactional
/// table, and shows only where a database keeps its external ones.
pub(super) fn processor_capabilities() -> Option<Vec<String>> {
    let names = [
        "EXTREAD",
        "EXTWRITE",
        "HIVEBUCKET2",
        "HIVEFULLACIDREAD",
        "HIVEFULLACIDWRITE",
        "HIVEMANAGEDINSERTREAD",
        "HIVEMANAGEDINSERTWRITE",
        "HIVEMANAGESTATS",
        "HIVESQL",
    ];
    Some(names.map(String::from).into())
}

pub(super) const CODEC: &str = "orc.compress";
/// Hive 3's default. It cannot read Skep's, which is ZSTD.
pub(super) const HIVE3_CODEC: &str = "ZLIB";
/// Asks for the only Parquet timestamps and decimals that Hive 3 reads.
pub(super) const PARQUET_FOR_HIVE3: &str = "skep.parquet.hive3";

/// The most objects asked for in one call.
const BATCH: usize = 300;

impl HiveMetastore {
    pub(super) fn raw_table(&self, name: &TableName) -> Result<Option<wire::Table>> {
        let TableName { database, table } = name.clone();
        let request = wire::GetTable {
            database,
            table,
            capabilities: capabilities(),
            processor_capabilities: processor_capabilities(),
        };
        Ok(found(self.client.get_table_req(request))?.map(|answer| answer.table))
    }

    pub(super) fn raw_database(&self, name: &str) -> Result<Option<wire::Database>> {
        let name = name.to_lowercase();
        if !self.is_hive4 {
            return found(self.client.get_database(name));
        }
        let request = wire::GetDatabase {
            name,
            catalog: hive::CATALOG.into(),
            processor_capabilities: processor_capabilities(),
        };
        found(self.client.get_database_req(request))
    }

    /// Gives `table` an id that lasts until it is dropped, and a codec that its other readers have.
    fn registered(&self, mut table: Table) -> Table {
        if table.id.0 <= 0 {
            // A time of creation is in whole seconds, and a script can drop and create within one.
            let mut hasher = DefaultHasher::new();
            (&table.name, table.created.0, self.drops.lock().get(&table.name)).hash(&mut hasher);
            table.id = TableId((hasher.finish() >> 1) as i64);
        }
        if !self.is_hive4 && table.format.file == FileFormat::Orc && table.properties.get(CODEC).is_none() {
            table.properties.set(CODEC, HIVE3_CODEC);
        }
        if !self.is_hive4 && table.format.file == FileFormat::Parquet {
            table.properties.set(PARQUET_FOR_HIVE3, "true");
        }
        self.names.lock().insert(table.id, table.name.clone());
        table
    }

    fn constraints(&self, TableName { database, table }: TableName) -> Result<wire::Constraints> {
        if self.is_hive4 {
            let request = wire::GetConstraints { database, table, catalog: hive::CATALOG.into() };
            return Ok(self.client.get_all_table_constraints(request)?.constraints);
        }
        let own = wire::OfTable { database: database.clone(), table: table.clone() };
        let referring = wire::GetForeignKeys {
            database: Some(database.clone()),
            table: Some(table.clone()),
            ..Default::default()
        };
        let request = wire::OfCatalogTable { catalog: hive::CATALOG.into(), database, table };
        Ok(wire::Constraints {
            primary: self.client.get_primary_keys(own)?.keys,
            foreign: self.client.get_foreign_keys(referring)?.keys,
            unique: self.client.get_unique_constraints(request.clone())?.keys,
            not_null: self.client.get_not_null_constraints(request.clone())?.columns,
            defaults: self.client.get_default_constraints(request.clone())?.rules,
            checks: self.client.get_check_constraints(request)?.rules,
        })
    }

    /// The table with this id, without its constraints.
    pub(super) fn bare_table(&self, id: TableId) -> Result<Table> {
        let table = self.raw_table(&self.name_of(id)?)?.map(hive::table_from).transpose()?;
        table
            .map(|table| self.registered(table))
            .filter(|table| table.id == id)
            .ok_or(Error::TableDropped(id))
    }

    pub(super) fn raw_partitions(&self, table: &TableName, names: &[String]) -> Result<Vec<wire::Partition>> {
        let mut partitions = Vec::new();
        for names in names.chunks(BATCH) {
            let TableName { database, table } = table.clone();
            partitions.extend(self.client.get_partitions_by_names(database, table, names.to_vec())?);
        }
        Ok(partitions)
    }
}

impl Catalog for HiveMetastore {
    fn databases(&self) -> Result<Vec<Database>> {
        let mut names = self.client.get_all_databases()?;
        names.sort();
        names.iter().filter_map(|name| self.database(name).transpose()).collect()
    }

    fn database(&self, name: &str) -> Result<Option<Database>> {
        Ok(self.raw_database(name)?.map(hive::database_from))
    }

    /// The tables come without their constraints, and one that Skep cannot use comes with only its name.
    fn tables(&self, database: &str) -> Result<Vec<Table>> {
        let database = self.database(database)?.ok_or_else(|| Error::NoSuchDatabase(database.into()))?.name;
        let mut tables = Vec::new();
        for names in self.client.get_all_tables(database.clone())?.chunks(BATCH) {
            let request = wire::GetTables {
                database: database.clone(),
                names: Some(names.to_vec()),
                capabilities: capabilities(),
                processor_capabilities: processor_capabilities(),
                pattern: None,
            };
            for raw in self.client.get_table_objects_by_name_req(request)?.tables {
                let name = TableName::new(&raw.database, &raw.name);
                let named = |_| Table {
                    kind: TableKind::External,
                    ..Table::new(name, Vec::new(), FileFormat::Text.into())
                };
                tables.push(self.registered(hive::table_from(raw).unwrap_or_else(named)));
            }
        }
        tables.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tables)
    }

    fn table(&self, name: &TableName) -> Result<Option<Table>> {
        let Some(raw) = self.raw_table(name)? else { return Ok(None) };
        let mut table = self.registered(hive::table_from(raw)?);
        hive::add_constraints(&mut table, self.constraints(name.clone())?);
        Ok(Some(table))
    }

    fn table_by_id(&self, id: TableId) -> Result<Option<Table>> {
        let Ok(name) = self.name_of(id) else { return Ok(None) };
        Ok(self.table(&name)?.filter(|table| table.id == id))
    }

    fn partitions(&self, table: TableId, filter: &PartitionFilter) -> Result<Vec<Partition>> {
        let table = self.bare_table(table)?;
        let TableName { database, table: name } = table.name.clone();
        let names = match filter {
            _ if !table.is_partitioned() => {
                return Ok(Vec::from_iter(filter.matches("").then(|| table.new_partition(""))));
            }
            PartitionFilter::Names(names) => names.iter().filter(|name| !name.is_empty()).cloned().collect(),
            PartitionFilter::Prefix(prefix) if !prefix.is_empty() => self.client.get_partition_names_ps(
                database,
                name,
                hive::partition_values(prefix),
                Some(-1),
            )?,
            _ => self.client.get_partition_names(database, name, Some(-1))?,
        };
        let mut partitions = Vec::new();
        for raw in self.raw_partitions(&table.name, &names)? {
            let mut partition = hive::partition_from(&table, raw)?;
            partition.location.take_if(|location| *location == table.location.join(&partition.name));
            partitions.push(partition);
        }
        partitions.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(partitions)
    }
}
