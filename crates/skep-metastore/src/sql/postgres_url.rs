//! Turns a PostgreSQL URL, and libpq's variables, into connection settings. An option in the URL wins.
//!
//! Invariant: no error quotes the URL. A password with an unescaped `@`, `?` or `&` can end up in any part of it.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslMode, SslNegotiation, TargetSessionAttrs};

use super::tls::{Roots, Tls, Version};
use crate::{Error, Result};

/// libpq's options about TLS, each with its variable.
const TLS_OPTIONS: [(&str, &str); 13] = [
    ("channel_binding", "PGCHANNELBINDING"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    // No server compresses any more, so this is taken and has no effect.
    ("sslcompression", "PGSSLCOMPRESSION"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Disable,
    Prefer,
    Require,
    Verify,
}

/// The values of [`TLS_OPTIONS`].
#[derive(Default)]
struct Options(BTreeMap<&'static str, String>);

impl Options {
    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(given) = self.text(name) else { return Ok(None) };
        if let Some((_, value)) = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given)) {
            return Ok(Some(*value));
        }
        let variable = TLS_OPTIONS.iter().find(|(own, _)| *own == name).map_or("", |(_, variable)| variable);
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        Err(Error::PostgresOption(format!("{name} ({variable}) must be one of {}", words.join(", "))))
    }

    fn mode(&self) -> Result<Mode> {
        let choices = [
            ("disable", Mode::Disable),
            ("allow", Mode::Prefer),
            ("prefer", Mode::Prefer),
            ("require", Mode::Require),
            ("verify-ca", Mode::Verify),
            ("verify-full", Mode::Verify),
        ];
        Ok(match self.choice("sslmode", &choices)? {
            Some(Mode::Disable) => Mode::Disable,
            _ if self.text("sslrootcert").is_some() => Mode::Verify,
            mode => mode.unwrap_or(Mode::Prefer),
        })
    }

    fn tls(&self, mode: Mode) -> Result<Tls> {
        if mode == Mode::Disable {
            return Ok(Tls::default());
        }
        let roots = match self.text("sslrootcert") {
            _ if mode != Mode::Verify => None,
            None | Some("system") => Some(Roots::System),
            Some(path) => Some(Roots::File(path.into())),
        };
        let may_send = self.choice("sslcertmode", &[("disable", false), ("allow", true)])?.unwrap_or(true);
        let identity = match (self.text("sslcert"), self.text("sslkey")) {
            _ if !may_send => None,
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => {
                let rule = "sslcert (PGSSLCERT) and sslkey (PGSSLKEY) must be given together";
                return Err(Error::PostgresOption(rule.into()));
            }
        };
        // Nothing below 1.2 is spoken, which meets any lower minimum.
        let versions = [
            ("TLSv1", Version::V12),
            ("TLSv1.1", Version::V12),
            ("TLSv1.2", Version::V12),
            ("TLSv1.3", Version::V13),
        ];
        Ok(Tls {
            roots,
            revocation_file: self.text("sslcrl").map(Into::into),
            revocation_dir: self.text("sslcrldir").map(Into::into),
            identity,
            lowest: self.choice("ssl_min_protocol_version", &versions)?,
            highest: self.choice("ssl_max_protocol_version", &versions[2..])?,
            hides_name: self.choice("sslsni", &[("0", true), ("1", false)])?.unwrap_or(false),
        })
    }
}

fn unreadable(part: &str) -> Error {
    Error::PostgresOption(format!("{part}. In a password, write @, ?, & and % as %40, %3F, %26 and %25"))
}

/// What `url` says: the options about TLS, and all the rest.
fn parse(url: &str) -> Result<(Config, Options)> {
    // As for the driver, the login reaches to the first `@`, and may hold a `?`.
    let login_end = url.find('@').map_or(0, |at| at + 1);
    let query_start = url[login_end..].find('?').map_or(url.len(), |at| login_end + at);
    let (address, query) = url.split_at(query_start);
    let bad_address =
        || unreadable("the URL does not have the form postgres://user:password@host:port/database");
    let user = url[..login_end].split(':').nth(1).unwrap_or_default();
    let place = &address[login_end..];
    let has_stray_at = place.contains('@') || (query.contains('@') && !place.contains('/'));
    if has_stray_at || user.contains('?') {
        return Err(bad_address());
    }
    let mut config: Config = address.parse().map_err(|_| bad_address())?;
    let mut options = Options::default();
    let mut kept = format!("{address}?");
    let given = query.trim_start_matches('?').split('&').filter(|option| !option.is_empty());
    for (option, place) in given.zip(1..) {
        let (key, value) = option.split_once('=').unwrap_or_default();
        if let Some((name, _)) = TLS_OPTIONS.iter().find(|(name, _)| *name == key) {
            options.0.insert(name, percent_decode_str(value).decode_utf8_lossy().into_owned());
            continue;
        }
        kept.extend([option, "&"]);
        let bad_option = |_| unreadable(&format!("option {place} of the URL is unknown or has a bad value"));
        config = kept.parse().map_err(bad_option)?;
    }
    options.0.retain(|_, value| !value.is_empty());
    Ok((config, options))
}

/// `variable` gives the value of an environment variable.
pub(super) fn configure(
    url: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<(Config, ClientConfig)> {
    let (mut config, mut options) = parse(url)?;
    if options.text("sslrootcert").is_some() {
        if options.mode()? == Mode::Disable {
            return Err(Error::PostgresOption(
                "sslrootcert asks for TLS, and sslmode=disable forbids it".into(),
            ));
        }
        options.0.insert("sslmode", "verify-full".into());
    }
    for (name, variable_name) in TLS_OPTIONS {
        if let Some(value) = variable(variable_name).filter(|value| !value.is_empty()) {
            options.0.entry(name).or_insert(value);
        }
    }
    if variable("PGREQUIRESSL").as_deref() == Some("1") {
        options.0.entry("sslmode").or_insert("require".into());
    }

    // A server offers no TLS on a Unix socket, and libpq asks for none there.
    let crosses_network = !config.get_hostaddrs().is_empty()
        || config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(_)));
    let mode = if crosses_network { options.mode()? } else { Mode::Disable };
    config.ssl_mode(match mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        Mode::Require | Mode::Verify => SslMode::Require,
    });
    let negotiations = [("postgres", SslNegotiation::Postgres), ("direct", SslNegotiation::Direct)];
    if let Some(negotiation) = options.choice("sslnegotiation", &negotiations)? {
        config.ssl_negotiation(negotiation);
    }
    let bindings = [
        ("disable", ChannelBinding::Disable),
        ("prefer", ChannelBinding::Prefer),
        ("require", ChannelBinding::Require),
    ];
    if let Some(binding) = options.choice("channel_binding", &bindings)? {
        config.channel_binding(binding);
    }

    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    // A standby would give old answers, and take no lock. Of several hosts, this picks the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(30)).keepalives_idle(Duration::from_secs(15));
    }
    Ok((config, options.tls(mode)?.client_config()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configured(url: &str, variables: &[(&str, &str)]) -> Result<Config> {
        let variable =
            |name: &str| variables.iter().find(|(own, _)| *own == name).map(|(_, value)| (*value).into());
        configure(url, variable).map(|(config, _)| config)
    }

    #[test]
    fn a_root_certificate_implies_tls_and_the_url_wins_over_the_variables() {
        for (query, variables, expected) in [
            ("", &[][..], SslMode::Prefer),
            ("sslrootcert=system", &[], SslMode::Require),
            ("sslmode=prefer&sslrootcert=system", &[], SslMode::Require),
            ("sslrootcert=system", &[("PGSSLMODE", "disable")], SslMode::Require),
            ("", &[("PGSSLROOTCERT", "system")], SslMode::Require),
            ("", &[("PGSSLMODE", "verify-full")], SslMode::Require),
            ("", &[("PGREQUIRESSL", "1")], SslMode::Require),
            (
                "sslmode=disable",
                &[("PGSSLMODE", "require"), ("PGSSLROOTCERT", "missing.pem")],
                SslMode::Disable,
            ),
        ] {
            let config = configured(&format!("postgres://ada@db/skep?{query}"), variables).unwrap();
            assert_eq!(config.get_ssl_mode(), expected, "{query} {variables:?}");
        }
        let socket =
            configured("postgres://ada@%2Frun%2Fpostgresql/skep", &[("PGSSLMODE", "require")]).unwrap();
        assert_eq!(socket.get_ssl_mode(), SslMode::Disable);
    }

    #[test]
    fn what_cannot_be_honoured_is_named() {
        for (query, variables, words) in [
            ("sslmode=disable&sslrootcert=system", &[][..], "forbids"),
            ("", &[("PGSSLMODE", "always")], "PGSSLMODE"),
            ("", &[("PGSSLROOTCERT", "missing.pem")], "missing.pem"),
            ("sslrootcert=system", &[("PGSSLCRL", "missing.crl")], "missing.crl"),
            ("", &[("PGSSLCERT", "ada.pem")], "together"),
            ("", &[("PGSSLMAXPROTOCOLVERSION", "TLSv1.1")], "TLSv1.2"),
            ("sslmode=require&colour=red", &[], "option 2"),
        ] {
            let message =
                configured(&format!("postgres://ada@db/skep?{query}"), variables).unwrap_err().to_string();
            assert!(message.contains(words), "{message}");
        }
    }

    /// Whatever punctuation a password has, it is either taken whole or shown nowhere.
    #[test]
    fn no_part_of_a_password_is_shown() {
        const MARKS: [&str; 9] = ["", "@", "?", "&", "=", "/", ":", "#", "%"];
        for choice in 0..MARKS.len().pow(3) {
            let mark = |place: u32| MARKS[choice / MARKS.len().pow(place) % MARKS.len()];
            let password = format!("hush{}hush{}hush{}hush", mark(0), mark(1), mark(2));
            let shown = match configured(&format!("postgres://ada:{password}@db/skep"), &[]) {
                Ok(config) => format!("{config:?}"),
                Err(error) => format!("{error} {error:?}"),
            };
            assert!(!shown.contains("hush"), "{password}: {shown}");
        }
    }
}
