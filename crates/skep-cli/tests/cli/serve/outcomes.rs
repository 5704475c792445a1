//! A change that may or may not have been made is told apart from one that failed.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};

use skep_thrift::hs2::{Execute, Service};

use super::Server;
use crate::{Warehouse, assert_mentions};

/// Passes on the metastore's calls, and hangs up in place of each reply to `method`.
fn losing_replies(target: SocketAddr, method: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let option = format!("--metastore=thrift://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut near in listener.incoming().map(Result::unwrap) {
            let mut far = TcpStream::connect(target).unwrap();
            let mut calls = near.try_clone().unwrap();
            let mut onward = far.try_clone().unwrap();
            std::thread::spawn(move || std::io::copy(&mut calls, &mut onward));
            std::thread::spawn(move || {
                let mut buffer = vec![0; 1 << 16];
                while let Ok(length @ 1..) = far.read(&mut buffer)
                    && !String::from_utf8_lossy(&buffer[..length]).contains(method)
                    && near.write_all(&buffer[..length]).is_ok()
                {}
                near.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    option
}

#[test]
fn an_unconfirmed_change_has_its_own_exit_status() {
    let warehouse = Warehouse::with_two_rows();
    warehouse.sql("CREATE TABLE plain (n int)");
    let server = Server::start(&warehouse, &[]);
    let cases = [
        ("commit_txn", &["-e", "INSERT INTO t VALUES (3, 30)"][..], 3),
        // Its files are in place before its transaction ends.
        ("commit_txn", &["-e", "INSERT INTO plain VALUES (1)"], 3),
        ("create_table", &["--force", "-e", "CREATE TABLE u (n int); SELECT nothing"], 3),
        ("get_table_req", &["-e", "INSERT INTO t VALUES (4, 40)"], 1),
    ];
    std::thread::scope(|scope| {
        for (method, arguments, status) in cases {
            let mut command = warehouse.command(&["sql", &losing_replies(server.metastore, method)], &[]);
            scope.spawn(move || {
                let output = command.args(arguments).output().unwrap();
                assert_eq!(output.status.code(), Some(status), "{output:?}");
            });
        }
    });
    assert_eq!(
        warehouse.sql("SELECT max(id) FROM t; SELECT * FROM plain; SELECT count(*) FROM u"),
        ["3", "1", "0"]
    );
}

#[test]
fn an_unconfirmed_change_has_its_own_sqlstate() {
    let warehouse = Warehouse::new("SELECT 1");
    let metastore = Server::start(&warehouse, &[]);
    let lossy = losing_replies(metastore.metastore, "create_table");
    let server = Server::start_on(&warehouse, &["serve", "--hs2-port=0", "--web-port=0", &lossy]);
    let remote = server.session();
    let statement = "CREATE TABLE t (n int)".into();
    let request = Execute { session: remote.session.clone(), statement, ..Execute::default() };
    let status = remote.wire.execute(request).unwrap().status;
    assert_eq!(status.sql_state.as_deref(), Some("08007"));
    assert_mentions(&status.message.unwrap(), "may or may not have been made");
}
