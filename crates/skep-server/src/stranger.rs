//! Telling another user of the machine why a port is closed to them, in the protocol that they speak.

use std::io::{BufRead, Read};

use axum::Router;
use axum::http::{StatusCode, header};
use skep_thrift::{Transport, limits, refuse_call, sasl};

use crate::connection::Connection;
use crate::http;

const REASON: &str = "this server lets in only the operating-system user that it runs as; for others, start it \
                      with --password-file, or with --tls-client-ca for the metastore port";

/// Answers the first request with the reason, and hangs up.
pub(crate) fn turn_away(mut connection: Connection) {
    let Some(first) = connection.fill_buf().ok().and_then(|bytes| bytes.first().copied()) else { return };
    match first {
        b'A'..=b'Z' => {
            let forbid = || async { (StatusCode::FORBIDDEN, [(header::CONNECTION, "close")], REASON) };
            http::serve(Router::new().fallback(forbid), connection);
        }
        sasl::START => _ = sasl::refuse(&mut connection, REASON),
        0x80.. => refuse_first_call(Transport::plain(connection)),
        _ => refuse_first_call(Transport::framed_requests(connection)),
    }
}

fn refuse_first_call(mut transport: Transport<Connection>) {
    let mut reply = Vec::new();
    if transport.has_message().unwrap_or(false) {
        // The client is refused whether or not its call can be read, and whether or not it waits for the reply.
        _ = refuse_call(&mut (&mut transport).take(limits::SASL_BYTES as u64), &mut reply, REASON);
        _ = transport.send(&reply);
    }
}
