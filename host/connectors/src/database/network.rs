//! Timeouts and trust, which all connections to databases share.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use ytferry_engine::{Context, Error, Fault, Result};

use super::{Address, Tls};

const LOGIN_LIMIT: Duration = Duration::from_secs(20);
/// A query may be silent for hours, so only the kernel's probes can tell that the server is gone.
pub const KEEPALIVE: Duration = Duration::from_secs(15);
pub const TLS_HINT: &str =
    "give the server's authority as `ca_file` and its certificate's name as the host, or set `tls` in `source`";

/// Bounds the time that connecting and logging in take, and names the server in an error.
pub async fn log_in<T>(address: &Address, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Err(Error::transient(format!("no answer in {} s", LOGIN_LIMIT.as_secs())));
    tokio::time::timeout(LOGIN_LIMIT, work).await.unwrap_or_else(late).context(address)
}

/// A broken connection may work next time, but a refused certificate will not.
pub fn broken(error: std::io::Error) -> Error {
    match error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>()) {
        Some(refusal) => Error::failed(format!("TLS failed: {refusal}")).with_hint(TLS_HINT),
        None => Error::from_cause(Fault::Transient, &error).context("the connection to the database failed"),
    }
}

/// The certificates of `ca_file`, or else the system's.
pub fn authorities(address: &Address) -> Result<Vec<CertificateDer<'static>>> {
    let mut certificates: Vec<_> = match &address.ca_file {
        Some(file) => {
            let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
            read.map_err(Error::spec).context(format!("CA file {}", file.display()))?
        }
        None => rustls_native_certs::load_native_certs().certs,
    };
    certificates.retain(|certificate| RootCertStore::empty().add(certificate.clone()).is_ok());
    if certificates.is_empty() {
        return Err(Error::spec("no certificate of an authority was found").with_hint("give one in PEM as `ca_file`"));
    }
    Ok(certificates)
}

pub fn tls_config(address: &Address) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "ring lacks post-quantum algorithms, but builds with only a C compiler")]
    let provider = Arc::new(crypto::ring::default_provider());
    let trusting = Arc::new(TrustAnyone(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(Error::failed)?;
    if address.tls != Tls::Verify {
        return Ok(builder.dangerous().with_custom_certificate_verifier(trusting).with_no_client_auth());
    }
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(authorities(address)?);
    Ok(builder.with_root_certificates(roots).with_no_client_auth())
}

#[derive(Debug)]
struct TrustAnyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for TrustAnyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
