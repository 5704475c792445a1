//! The kinds of table that the suites pass between the engines, with statements that both can run.

use std::path::Path;

/// A table's definition, and a script that fills it. In scripts `@` stands for the table's name.
#[derive(Clone)]
pub struct Table {
    pub kind: String,
    /// What follows the name in `CREATE TABLE`, up to the location.
    pub shape: String,
    pub properties: String,
    pub script: &'static str,
}

const ACID: &str = "'transactional'='true'";
const COLUMNS: &str = "(id int, name string, amount decimal(12,2), p string)";

/// Four writes, which reach across row groups and leave deletes of inserted and of updated rows.
const CHANGES: &str = "
    INSERT INTO @ SELECT n, concat('name ', n % 1000), n * 0.25, concat('p', n % 2) FROM numbers WHERE n < 10500;
    INSERT INTO @ VALUES (-1, NULL, NULL, 'a/b=c %'), (-2, '', -0.01, 'p0'), (-3, 'Zoë 蜂', 1, NULL), (-7, 'x', 7, NULL);
    UPDATE @ SET amount = amount + 1 WHERE id % 7 = 0;
    DELETE FROM @ WHERE id % 5 = 0 OR id = -2;";

/// Further writes to a table that [`CHANGES`] filled.
pub const MORE_CHANGES: &str = "
    MERGE INTO @ t USING (SELECT n * 3 AS id FROM numbers WHERE n < 3600) s ON t.id = s.id
        WHEN MATCHED AND s.id % 2 = 0 THEN DELETE
        WHEN MATCHED THEN UPDATE SET amount = 0
        WHEN NOT MATCHED THEN INSERT VALUES (s.id, 'merged', 3, 'p1');
    DELETE FROM @ WHERE id % 11 = 0;";

const INSERTS: &str = "
    INSERT INTO @ SELECT n, concat('name ', n % 1000), n * 0.25, concat('p', n % 2) FROM numbers WHERE n < 3000;
    INSERT INTO @ VALUES (-1, NULL, NULL, 'p0'), (-2, '', -0.01, 'p0'), (-3, 'Zoë 蜂', 1, 'p1');";

const SCALAR_COLUMNS: &str = "(id int, bo boolean, ti tinyint, si smallint, i int, bi bigint, f float, d double, \
    small decimal(9,2), whole decimal(38,0), fraction decimal(38,38), s string, v varchar(5), c char(5), \
    b binary, dt date, ts timestamp)";

const SCALARS: &str = "
    INSERT INTO @ (id) VALUES (0), (10);
    INSERT INTO @ VALUES
        (1, false, -128, -32768, -2147483648, CAST('-9223372036854775808' AS bigint), CAST('-3.4028235E38' AS float),
         CAST('-1.7976931348623157E308' AS double), -9999999.99, -99999999999999999999999999999999999999BD,
         -0.99999999999999999999999999999999999999BD, '', '', '', CAST('' AS binary), '0001-01-01', '0001-01-01 00:00:00'),
        (2, true, 127, 32767, 2147483647, 9223372036854775807, CAST('3.4028235E38' AS float),
         CAST('1.7976931348623157E308' AS double), 9999999.99, 99999999999999999999999999999999999999BD,
         0.99999999999999999999999999999999999999BD, 'Zoë 蜂', 'ééééé', '蜂', CAST('bytes' AS binary), '9999-12-31',
         '9999-12-31 23:59:59.999999'),
        (3, true, 0, 0, 0, 0, CAST('NaN' AS float), CAST('NaN' AS double), 0, 0BD,
         0.00000000000000000000000000000000000001BD, ' ', 'a ', 'a', CAST('é' AS binary), '1582-10-04', '1500-02-28 12:00:00.5'),
        (4, false, 1, 1, 1, 1, CAST('Infinity' AS float), CAST('-Infinity' AS double), 0.01, 1BD,
         0.5BD, 'NULL', 'b', 'bbbbb', CAST('a' AS binary), '1582-10-15', '1969-12-31 23:59:58.123456'),
        (5, false, -1, -1, -1, -1, CAST('1.5E-38' AS float), CAST('2.5E-308' AS double), -0.01, -1BD,
         0.25BD, 'x', 'x', 'x', CAST('x' AS binary), '1969-12-31', '1900-01-01 00:00:00.000001');
    UPDATE @ SET id = id + 100 WHERE id IN (0, 1, 2, 3);
    DELETE FROM @ WHERE id = 10;";

const NESTED_COLUMNS: &str = "(id int, a array<string>, m map<string,int>, s struct<x:int,y:array<double>>, deep array<map<int,struct<z:string,n:int>>>)";

const NESTED: &str = "
    INSERT INTO @ SELECT n,
        IF(n % 3 = 0, NULL, array('a', IF(n % 2 = 0, NULL, ''), CAST(n AS string))),
        IF(n % 4 = 0, NULL, map(concat('k', n), IF(n % 3 = 1, NULL, n))),
        IF(n % 5 = 0, NULL, named_struct('x', IF(n % 2 = 0, NULL, n), 'y', array(CAST(n AS double) / 4))),
        array(map(n, named_struct('z', IF(n % 7 = 0, NULL, 'z'), 'n', n)))
        FROM numbers WHERE n < 2000;
    UPDATE @ SET id = -id WHERE id % 7 = 1;
    DELETE FROM @ WHERE id % 9 = 0;";

impl Table {
    /// A full ACID table, where `columns` may end in partition and bucket clauses.
    pub fn acid(kind: &str, columns: &str, script: &'static str) -> Self {
        Self {
            kind: kind.to_owned(),
            shape: format!("{columns} STORED AS ORC"),
            properties: ACID.to_owned(),
            script,
        }
    }

    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.properties += &format!(", '{key}'='{value}'");
        self
    }

    pub fn unpartitioned() -> Self {
        Self::acid("unpartitioned", COLUMNS, CHANGES)
    }

    pub fn partitioned() -> Self {
        Self::acid(
            "partitioned",
            "(id int, name string, amount decimal(12,2)) PARTITIONED BY (p string)",
            CHANGES,
        )
    }

    pub fn bucketed(version: u8) -> Self {
        Self::acid(
            &format!("bucketed-v{version}"),
            &format!("{COLUMNS} CLUSTERED BY (id, name) INTO 3 BUCKETS"),
            CHANGES,
        )
        .with("bucketing_version", &version.to_string())
    }

    pub fn scalars() -> Self {
        Self::acid("scalar-types", SCALAR_COLUMNS, SCALARS)
    }

    pub fn nested() -> Self {
        Self::acid("nested-types", NESTED_COLUMNS, NESTED)
    }

    pub fn compressed(codec: &str) -> Self {
        Self::acid(&codec.to_lowercase(), COLUMNS, INSERTS).with("orc.compress", codec)
    }

    pub fn insert_only(format: &str) -> Self {
        let table = Self::acid(&format!("insert-only-{}", format.to_lowercase()), COLUMNS, INSERTS);
        Self { shape: format!("{COLUMNS} STORED AS {format}"), ..table }
            .with("transactional_properties", "insert_only")
    }

    pub fn has_row_ids(&self) -> bool {
        !self.properties.contains("insert_only")
    }

    pub fn create(&self, name: &str) -> String {
        format!("CREATE TABLE {name} {} TBLPROPERTIES ({})", self.shape, self.properties)
    }

    /// Makes a table of the files in `dir`, none of whose writes was aborted.
    pub fn adopt(&self, name: &str, dir: &Path) -> String {
        let properties = format!("{}, 'hive.txn.valid.writeids'='all'", self.properties);
        format!(
            "CREATE TABLE {name} {} LOCATION '{}' TBLPROPERTIES ({properties})",
            self.shape,
            dir.display()
        )
    }

    /// Creates the table and fills it.
    pub fn create_and_fill(&self) -> String {
        format!("{};\n{}", self.create("@"), self.script)
    }

    pub fn select_with_ids(&self, name: &str) -> String {
        format!("SELECT *{} FROM {name}", if self.has_row_ids() { ", ROW__ID" } else { "" })
    }
}
