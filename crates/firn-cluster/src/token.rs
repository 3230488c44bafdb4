//! The join token: where the coordinator is, and the one certificate that every node shows and demands.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::EndpointOverrideFn;
use firn_types::{Error, Result};
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};
use serde::{Deserialize, Serialize};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

/// The name in the certificate. Nodes are known by the token, and not by their addresses.
const NODE: &str = "node.firn.invalid";
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    pub address: String,
    /// Its key is thrown away, so it never signs another certificate.
    authority: String,
    certificate: String,
    key: String,
}

impl Token {
    pub fn read(path: &Path) -> Result<Token> {
        let action = format!("read the join token '{}'", path.display());
        let text = std::fs::read(path).map_err(|cause| Error::storage(&action, cause))?;
        serde_json::from_slice(&text).map_err(|_| {
            Error::storage(&action, "it is not one")
                .with_hint("firn serve --cluster writes it in its home, as join-token.")
        })
    }

    /// Keeps the keys of an earlier token, so that workers come back after a restart. Only its owner may read the file.
    pub fn issue(path: &Path, address: String) -> Result<Token> {
        let keys = if path.exists() { Token::read(path)? } else { Token::generate().map_err(Error::internal)? };
        let (token, folder) = (Token { address, ..keys }, path.parent().unwrap_or(Path::new(".")));
        let write = || {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(&token)?)?;
            file.as_file().sync_data()?;
            std::io::Result::Ok(file.persist(path)?)
        };
        write().map_err(|cause| Error::storage(format!("write '{}'", path.display()), cause))?;
        Ok(token)
    }

    fn generate() -> Result<Token, rcgen::Error> {
        let (authority_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.distinguished_name.push(DnType::CommonName, "firn cluster");
        Ok(Token {
            address: String::new(),
            authority: authority.self_signed(&authority_key)?.pem(),
            certificate: CertificateParams::new([NODE.to_owned()])?
                .signed_by(&key, &Issuer::new(authority, authority_key))?
                .pem(),
            key: key.serialize_pem(),
        })
    }

    /// It ends every connection whose other end lacks the token.
    pub fn server(&self) -> Result<Server> {
        let tls =
            ServerTlsConfig::new().identity(self.identity()).client_ca_root(Certificate::from_pem(&self.authority));
        let server = Server::builder().tls_config(tls.timeout(PATIENCE));
        server.map_err(|cause| Error::storage("use the join token", crate::root_cause(&cause)))
    }

    /// `address` is a host and a port.
    pub fn endpoint(&self, address: &str) -> Result<Endpoint, tonic::transport::Error> {
        let tls =
            ClientTlsConfig::new().identity(self.identity()).ca_certificate(Certificate::from_pem(&self.authority));
        Endpoint::from_shared(format!("https://{address}"))?
            .connect_timeout(PATIENCE)
            .timeout(PATIENCE)
            .tls_config(tls.domain_name(NODE).timeout(PATIENCE))
    }

    /// Has Ballista reach a worker through the token, whatever scheme it chose.
    pub fn securing(&self) -> EndpointOverrideFn {
        let token = self.clone();
        Arc::new(move |plain| {
            let endpoint = token.endpoint(plain.uri().authority().map_or("", |address| address.as_str()))?;
            // Rows from a worker that freezes would be waited for without end.
            Ok(endpoint.http2_keep_alive_interval(PATIENCE / 5).keep_alive_timeout(PATIENCE))
        })
    }

    fn identity(&self) -> Identity {
        Identity::from_pem(&self.certificate, &self.key)
    }
}
