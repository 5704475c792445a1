//! Moves money between two accounts in one transaction, and runs it again if it loses a conflict.
//!
//! `cargo run -p skep --example transfer -- DIR`

use skep::arrow::array::AsArray;
use skep::arrow::datatypes::Int32Type;
use skep::{Connection, ErrorKind, Warehouse};

fn transfer(connection: &mut Connection, from: i32, to: i32, amount: i32) -> skep::Result<()> {
    loop {
        let result = connection.execute_script(&format!(
            "BEGIN;
             UPDATE account SET balance = balance - {amount} WHERE id = {from};
             UPDATE account SET balance = balance + {amount} WHERE id = {to};
             COMMIT"
        ));
        if connection.in_transaction() {
            connection.execute("ROLLBACK")?;
        }
        if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict) {
            return result;
        }
    }
}

fn main() -> skep::Result<()> {
    let mut connection = Warehouse::open(std::env::args().nth(1).unwrap_or("warehouse".into()))?.connect();
    connection.execute(
        "CREATE TABLE IF NOT EXISTS account STORED AS ORC TBLPROPERTIES ('transactional'='true')
         AS SELECT * FROM (VALUES (1, 100), (2, 100)) AS opening (id, balance)",
    )?;
    transfer(&mut connection, 1, 2, 30)?;
    for batch in connection.query("SELECT id, balance FROM account ORDER BY id")? {
        let batch = batch?;
        let [ids, balances] = [0, 1].map(|column| batch.column(column).as_primitive::<Int32Type>().values());
        ids.iter().zip(balances).for_each(|(id, balance)| println!("account {id}: {balance}"));
    }
    Ok(())
}
