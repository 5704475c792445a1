//! Another user of the machine, at the ports of a server that has no password file. Becoming one takes root or `sudo`.

use std::process::Command;

use anyhow::{Result, ensure};

use super::lab::Lab;
use crate::process::output;
use crate::server::Server;

/// Sends `request`, in the escapes of `printf`, as the user `nobody`. Returns the start of the reply.
fn ask_as_nobody(port: u16, request: &str) -> Result<String> {
    let is_root = output(Command::new("id").arg("-u"))?.trim() == "0";
    let mut command = Command::new(if is_root { "runuser" } else { "sudo" });
    let script = r#"exec 3<>/dev/tcp/127.0.0.1/$0 && env printf "$1" >&3 && dd bs=4096 count=1 <&3"#;
    command.args(["-u", "nobody", "--", "bash", "-c", script, &port.to_string(), request]);
    output(command.current_dir("/"))
}

pub fn run(lab: &mut Lab) -> Result<()> {
    let binary = lab.binary()?;
    for is_insecure in [false, true] {
        let options: &[_] = if is_insecure { &["--web-port=0", "--insecure"] } else { &["--web-port=0"] };
        let server = Server::start(&binary, &lab.dir, options)?;
        // Each has the words that show that it was let in.
        for (port, request, welcome) in [
            (server.hs2_port, r"\x01\0\0\0\x05PLAIN\x05\0\0\0\x07\0root\0x", "\x05\0\0\0\0"),
            (server.hs2_port, r"\x80\x01\0\x01\0\0\0\x01x\0\0\0\x01\0", "Invalid method name"),
            (server.hs2_port, r"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "405"),
            (server.metastore_port, r"\x80\x01\0\x01\0\0\0\x11get_all_databases\0\0\0\x01\0", "default"),
            (
                server.metastore_port,
                r"\0\0\0\x1e\x80\x01\0\x01\0\0\0\x11get_all_databases\0\0\0\x01\0",
                "default",
            ),
            (server.web_port, r"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n", "200 OK"),
        ] {
            let reply = ask_as_nobody(port, request)?;
            let expected = if is_insecure { welcome } else { "only the operating-system user" };
            ensure!(reply.contains(expected), "with {options:?}, {request} got {reply:?}");
        }
    }
    Ok(())
}
