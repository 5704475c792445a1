//! Turns a PostgreSQL URL into connection and TLS settings, with libpq's `sslmode` and `sslrootcert`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;

use crate::{Error, Result};

pub(super) fn configure(url: &str) -> Result<(Config, ClientConfig)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut verify, mut root_file, mut options) = (false, None, Vec::new());
    for option in query.split('&').filter(|option| !option.is_empty()) {
        match option.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full")) => {
                verify = true;
                options.push("sslmode=require");
            }
            Some(("sslrootcert", path)) => {
                verify = true;
                let path = percent_decode_str(path).decode_utf8_lossy();
                root_file = (path != "system").then(|| PathBuf::from(&*path));
            }
            _ => options.push(option),
        }
    }
    let mut config: Config = format!("{address}?{}", options.join("&")).parse()?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(30)).keepalives_idle(Duration::from_secs(15));
    }

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with only a C compiler")]
    let provider = Arc::new(crypto::ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = if verify {
        builder.with_root_certificates(roots(root_file)?)
    } else {
        builder.dangerous().with_custom_certificate_verifier(Arc::new(EncryptOnly(algorithms)))
    };
    Ok((config, builder.with_no_client_auth()))
}

fn roots(file: Option<PathBuf>) -> Result<RootCertStore> {
    let certificates = match file {
        Some(path) => CertificateDer::pem_file_iter(&path)
            .and_then(Iterator::collect)
            .map_err(|source| Error::Certificates { path, source })?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}

/// What libpq's `prefer` and `require` mean: encrypt, without asking who the server is.
#[derive(Debug)]
struct EncryptOnly(WebPkiSupportedAlgorithms);

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for EncryptOnly {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
