//! TLS to PostgreSQL.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use skep_core::storage::{LocalStorage, Storage};

use crate::{Error, Result};

/// The authorities that the server's certificate must come from.
pub(super) enum Roots {
    System,
    File(PathBuf),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Version {
    V12,
    V13,
}

/// What libpq's options ask for.
#[derive(Default)]
pub(super) struct Tls {
    /// With none, the connection is encrypted, and the server is not checked.
    pub roots: Option<Roots>,
    pub revocation_file: Option<PathBuf>,
    pub revocation_dir: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub lowest: Option<Version>,
    pub highest: Option<Version>,
    /// Whether the handshake leaves out the server's name.
    pub hides_name: bool,
}

fn of_file(path: &Path) -> impl FnOnce(pem::Error) -> Error {
    move |source| Error::Certificates { path: path.to_owned(), source }
}

fn read_all<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    T::pem_file_iter(path).and_then(Iterator::collect).map_err(of_file(path))
}

fn read_some<T: PemObject>(path: &Path) -> Result<Vec<T>> {
    let found = read_all(path)?;
    if found.is_empty() { Err(of_file(path)(pem::Error::NoItemsFound)) } else { Ok(found) }
}

impl Tls {
    pub fn client_config(&self) -> Result<ClientConfig> {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
        )]
        let provider = Arc::new(crypto::ring::default_provider());
        let allowed = self.lowest.unwrap_or(Version::V12)..=self.highest.unwrap_or(Version::V13);
        let versions = [(Version::V13, &TLS13), (Version::V12, &TLS12)].into_iter();
        let versions: Vec<_> =
            versions.filter(|(own, _)| allowed.contains(own)).map(|(_, version)| version).collect();
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)?
            .dangerous()
            .with_custom_certificate_verifier(self.verifier(provider)?);
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((certificate, key)) => {
                let key = PrivateKeyDer::from_pem_file(key).map_err(of_file(key))?;
                builder.with_client_auth_cert(read_some(certificate)?, key)?
            }
        };
        config.enable_sni = !self.hides_name;
        // A server asks for this of a client that starts with TLS directly.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(config)
    }

    fn verifier(&self, provider: Arc<CryptoProvider>) -> Result<Arc<dyn ServerCertVerifier>> {
        let certificates = match &self.roots {
            None => return Ok(Arc::new(EncryptOnly(provider.signature_verification_algorithms))),
            Some(Roots::File(path)) => read_some(path)?,
            Some(Roots::System) => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider)
            .with_crls(self.revocations()?);
        match verifier.build() {
            Ok(verifier) => Ok(verifier),
            Err(error) => {
                Err(Error::PostgresOption(format!("cannot check the server's certificate for TLS: {error}")))
            }
        }
    }

    fn revocations(&self) -> Result<Vec<CertificateRevocationListDer<'static>>> {
        let mut lists = self.revocation_file.as_deref().map(read_some).transpose()?.unwrap_or_default();
        if let Some(dir) = &self.revocation_dir {
            for entry in LocalStorage.list(dir)?.iter().filter(|entry| !entry.is_dir) {
                lists.extend(read_all(&dir.join(&entry.name))?);
            }
        }
        Ok(lists)
    }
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
