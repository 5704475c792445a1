//! Which user of this machine is at the other end of a connection.
//!
//! Linux lists every TCP socket with its owner. A client on this machine has the row whose local address is our
//! peer's, and whose remote address is ours. Nothing that the client sends has a part in this.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::net::{IpAddr, SocketAddr};

/// The IPv4 sockets.
pub(crate) const TABLE: &str = "/proc/net/tcp";
/// The IPv6 sockets. Java reaches IPv4 addresses through these too.
const TABLE_V6: &str = "/proc/net/tcp6";
/// A listing can skip a row while other sockets come and go.
const TRIES: usize = 3;

/// An open socket.
#[derive(Debug, PartialEq, Eq)]
struct Row {
    local: SocketAddr,
    remote: SocketAddr,
    user: u32,
}

/// `address`, with an IPv4 address that is wrapped in IPv6 taken out.
fn canonical(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(address.ip().to_canonical(), address.port())
}

/// Reads `0100007F:2710`. The address is in words of 32 bits, each in this machine's byte order.
fn parse_address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        let word = u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => IpAddr::from(v4),
        Err(bytes) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(canonical(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?)))
}

fn parse_row(line: &str) -> Option<Row> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let [_, local, remote, _, _, _, _, user, _, inode, ..] = fields[..] else { return None };
    // A socket that its process has closed lingers with no inode, and is listed as root's.
    if inode == "0" {
        return None;
    }
    Some(Row { local: parse_address(local)?, remote: parse_address(remote)?, user: user.parse().ok()? })
}

fn find_owner(table: &str, client: SocketAddr, server: SocketAddr) -> io::Result<Option<u32>> {
    let file = match File::open(table) {
        Err(error) if error.kind() == ErrorKind::NotFound && table == TABLE_V6 => return Ok(None),
        file => file?,
    };
    for line in BufReader::new(file).lines() {
        if let Some(row) = parse_row(&line?)
            && row.local == canonical(client)
            && row.remote == canonical(server)
        {
            return Ok(Some(row.user));
        }
    }
    Ok(None)
}

/// Whether the connection from `client` to `server` is held open by the user that this process runs as.
pub(crate) fn is_own_user(client: SocketAddr, server: SocketAddr) -> io::Result<bool> {
    for table in [TABLE, TABLE_V6].repeat(TRIES) {
        if let Some(user) = find_owner(table, client, server)? {
            // SAFETY: `geteuid` takes no argument and cannot fail.
            return Ok(user == unsafe { libc::geteuid() });
        }
    }
    Ok(false)
}

#[cfg(test)]
mod tests {
    use std::net::{Ipv4Addr, TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_client_is_ours_only_while_it_holds_its_socket() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let socket = TcpStream::connect(server).unwrap();
        let (_accepted, client) = listener.accept().unwrap();
        assert!(is_own_user(client, server).unwrap());
        drop(socket);
        assert!(!is_own_user(client, server).unwrap());
    }

    #[test]
    fn a_row_gives_its_owner_in_both_families() {
        let loopback = format!("{:08X}", u32::from_ne_bytes([127, 0, 0, 1]));
        let wrapped = format!("{:016}{:08X}{loopback}", 0, u32::from_ne_bytes([0, 0, 255, 255]));
        for ip in [loopback, wrapped] {
            let line =
                format!("7: {ip}:C350 {ip}:2710 01 00000000:00000000 00:00000000 00000000 1001 0 4242 1");
            let expected = Row {
                local: (Ipv4Addr::LOCALHOST, 50000).into(),
                remote: (Ipv4Addr::LOCALHOST, 10000).into(),
                user: 1001,
            };
            assert_eq!(parse_row(&line), Some(expected));
        }
    }
}
