//! Who firn is to AWS, and the calls that are not S3's. reqsign finds the keys: in the environment, a profile, an SSO
//! session, a web identity or a credential process.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use aws_lc_rs::{digest, hmac};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use parking_lot::Mutex;
use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, PayloadHash, RequestSigner, SharedConfig,
    StaticCredentialProvider,
};
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{Context, HttpSend, OsEnv, ProvideCredential, Signer};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::access::Encryption;
use crate::client::{trusts_machine, variable};
use crate::failure::causes;
use crate::runtime::Pending;
use crate::{Access, Address, Identity, web};

const USUAL_REGION: &str = "us-east-1";
const VENDED_SECONDS: u32 = 3600;
/// Keys that end sooner than this are renewed first. A request may wait ten minutes for a busy store.
const LEAST_LIFE: Duration = Duration::from_secs(660);

/// An IAM role to assume.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Role {
    pub arn: String,
    pub external_id: Option<String>,
}

#[derive(Debug)]
struct Platform;

impl HttpSend for Platform {
    async fn http_send(&self, mut request: http::Request<Bytes>) -> reqsign_core::Result<http::Response<Bytes>> {
        // For a profile's `source_profile`, reqsign overlooks where the environment says that STS is.
        let host = request.uri().host().unwrap_or_default();
        if let Some((region, _)) = host.strip_prefix("sts.").and_then(|rest| rest.split_once(".amazonaws.com")) {
            let rest = request.uri().path_and_query().map_or("/", |rest| rest.as_str());
            let url = format!("{}{rest}", endpoint("sts", region).trim_end_matches('/'));
            *request.uri_mut() =
                url.parse().map_err(|_| reqsign_core::Error::config_invalid("STS has no valid URL"))?;
        }
        web::exchange(request).await.map_err(|cause| reqsign_core::Error::unexpected(cause.to_string()))
    }
}

fn sized<const N: usize>(bytes: impl AsRef<[u8]>) -> reqsign_core::Result<[u8; N]> {
    bytes.as_ref().try_into().map_err(|_| reqsign_core::Error::unexpected("a digest of another length"))
}

impl CryptoProvider for Platform {
    fn sha1(&self, input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        sized(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        sized(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 20]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> reqsign_core::Result<[u8; 32]> {
        sized(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn context() -> Context {
    let context = Context::new().with_env(OsEnv).with_http_send(Platform).with_crypto(Platform);
    context
        .with_file_read(reqsign_file_read_tokio::TokioFileRead)
        .with_command_execute(reqsign_command_execute_tokio::TokioCommandExecute)
}

fn explained(error: &reqsign_core::Error) -> io::Error {
    let all: Vec<String> = causes(error).map(ToString::to_string).collect();
    io::Error::other(format!("no keys for AWS could be had: {}", crate::redacted(&all.join(": "))))
}

fn wait<T: Send + 'static>(work: impl Future<Output = reqsign_core::Result<T>> + Send + 'static) -> io::Result<T> {
    Pending::start(async { work.await.map_err(|error| explained(&error)) })?.wait()
}

/// The operator's keys. Only under `asks_machine` may they come from a metadata address.
fn operators(asks_machine: bool) -> DefaultCredentialProvider {
    let all = DefaultCredentialProvider::builder();
    let has_pod = ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"]
        .iter()
        .all(|name| variable(&[name]).is_some());
    match (asks_machine && trusts_machine(), asks_machine && has_pod) {
        (true, _) => all.build(),
        (false, true) => all.no_imds().build(),
        (false, false) => all.no_imds().no_ecs().build(),
    }
}

/// AWS_REGION, or else the profile's.
pub fn configured_region() -> io::Result<Option<String>> {
    wait(async { SharedConfig::new().resolve_region(&context()).await })
}

/// Where a service is, unless the environment says otherwise.
pub fn endpoint(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    variable(&[&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()), "AWS_ENDPOINT_URL"])
        .unwrap_or_else(|| format!("https://{service}.{region}.{domain}"))
}

/// Keys that are renewed before they end.
#[derive(Clone, Debug)]
pub(crate) struct Keys(Signer<Credential>);

impl Keys {
    fn new(source: impl ProvideCredential<Credential = Credential>, region: &str) -> Keys {
        Keys(Signer::new(context(), source, RequestSigner::new("sts", region)))
    }

    /// Those that `access` starts from, if there are any.
    fn base(access: &Access, region: &str, asks_machine: bool) -> io::Result<Option<Keys>> {
        Ok(match &access.identity {
            Identity::AwsKeys { id, secret, token } => {
                let keys = StaticCredentialProvider::new(id, secret);
                Some(Keys::new(token.iter().fold(keys, |keys, token| keys.with_session_token(token)), region))
            }
            Identity::Environment => wait(async move { operators(asks_machine).provide_credential(&context()).await })?
                .map(|_| Keys::new(operators(asks_machine), region)),
            Identity::Anonymous | Identity::AzureSas(_) => None,
        })
    }

    fn assuming(self, role: &Role, access: &Access, region: &str) -> AssumeRoleCredentialProvider {
        // A store that is not AWS answers for STS itself.
        let sts = variable(&["AWS_ENDPOINT_URL_STS"]).or(access.endpoint.clone());
        let assumed = AssumeRoleCredentialProvider::new(role.arn.clone(), self.0)
            .with_role_session_name("firn".to_owned())
            .with_region(region.to_owned())
            .with_sts_endpoint(sts.unwrap_or_else(|| endpoint("sts", region)));
        role.external_id.iter().fold(assumed, |assumed, id| assumed.with_external_id(id.clone()))
    }

    /// `None` if there are none to start from. With no role to assume, the machine's are left to object_store.
    pub fn of(access: &Access, region: &str, is_for_s3: bool) -> io::Result<Option<Keys>> {
        let base = Keys::base(access, region, !is_for_s3 || access.role.is_some())?;
        Ok(base.map(|base| match &access.role {
            Some(role) => Keys::new(base.assuming(role, access, region), region),
            None => base,
        }))
    }

    /// Keys that are short-lived by the operator's choice are still used.
    async fn current(self) -> reqsign_core::Result<Credential> {
        match self.0.credential_for(Some(LEAST_LIFE)).await {
            Err(_) => self.0.credential_for(None).await,
            found => found,
        }
    }
}

#[async_trait]
impl CredentialProvider for Keys {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let failed = |cause: io::Error| object_store::Error::Generic { store: "S3", source: cause.into() };
        // On firn's own runtime, since a query's ends with the query.
        let task = crate::runtime::runtime().map_err(failed)?.spawn(self.clone().current());
        let found = task.await.map_err(|cause| failed(io::Error::other(cause)))?;
        let found = found.map_err(|error| failed(explained(&error)))?;
        let (key_id, secret_key) = (found.access_key_id.clone(), found.secret_access_key.clone());
        Ok(Arc::new(AwsCredential { key_id, secret_key, token: found.session_token.clone() }))
    }
}

/// Keys for someone else, which read one folder.
pub struct Vended {
    pub id: String,
    pub secret: String,
    pub token: String,
    pub expires: DateTime<Utc>,
    pub region: String,
    pub endpoint: Option<String>,
}

/// `None` unless `access` has a role, whose session a policy can narrow.
pub(crate) fn vend(folder: &Address, access: &Access, reader: &str) -> io::Result<Option<Vended>> {
    let Some(role) = &access.role else { return Ok(None) };
    let (region, endpoint) = crate::client::s3_place(folder, access)?;
    let Some(base) = Keys::base(access, &region, true)? else { return Ok(None) };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+=,.@-_".contains(c);
    let name = format!("firn-{reader}").chars().map(|c| if is_allowed(c) { c } else { '_' }).take(64).collect();
    let assumed = base.assuming(role, access, &region).with_role_session_name(name);
    let assumed = assumed.with_duration_seconds(VENDED_SECONDS).with_policy(reading(folder, access, role).to_string());
    let keys = wait(async move { assumed.provide_credential(&context()).await })?;
    Ok(keys.map(|keys| Vended {
        id: keys.access_key_id.clone(),
        secret: keys.secret_access_key.clone(),
        token: keys.session_token.clone().unwrap_or_default(),
        expires: keys.expires_in.and_then(|end| DateTime::from_timestamp(end.as_second(), 0)).unwrap_or_default(),
        region,
        endpoint,
    }))
}

fn reading(folder: &Address, access: &Access, role: &Role) -> Value {
    // In a policy these three marks would be wildcards and variables.
    let literal = |c: char| if "*?$".contains(c) { format!("${{{c}}}") } else { c.to_string() };
    let key: String = folder.key.trim_end_matches('/').chars().map(literal).collect();
    let below = format!("{key}{}*", if key.is_empty() { "" } else { "/" });
    let bucket = format!("arn:{}:s3:::{}", role.arn.split(':').nth(1).unwrap_or("aws"), folder.bucket);
    let mut statements = vec![
        json!({"Effect": "Allow", "Action": ["s3:GetObject", "s3:GetObjectVersion"], "Resource": format!("{bucket}/{below}")}),
        json!({"Effect": "Allow", "Action": "s3:ListBucket", "Resource": bucket, "Condition": {"StringLike": {"s3:prefix": below}}}),
    ];
    if let Some(Encryption::Kms(_)) = access.encryption {
        let only_s3 = json!({"StringLike": {"kms:ViaService": "s3.*"}});
        statements.push(json!({"Effect": "Allow", "Action": "kms:Decrypt", "Resource": "*", "Condition": only_s3}));
    }
    json!({"Version": "2012-10-17", "Statement": statements})
}

/// One service in one region, used with the operator's keys or a role that they assume.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Service {
    /// As a signature has it.
    pub name: &'static str,
    pub region: String,
    pub role: Option<Role>,
}

impl Service {
    /// With no region, the operator's.
    pub fn new(name: &'static str, region: Option<String>, role: Option<Role>) -> io::Result<Service> {
        let region = region.map_or_else(configured_region, |given| Ok(Some(given)))?;
        Ok(Service { name, region: region.unwrap_or(USUAL_REGION.to_owned()), role })
    }

    fn keys(&self) -> io::Result<Keys> {
        static KNOWN: LazyLock<Mutex<HashMap<Service, Keys>>> = LazyLock::new(Mutex::default);
        if let Some(known) = KNOWN.lock().get(self) {
            return Ok(known.clone());
        }
        let access = Access { role: self.role.clone(), ..Access::with_identity(Identity::Environment) };
        let keys = Keys::of(&access, &self.region, false)?;
        let keys = keys.ok_or_else(|| io::Error::other("the environment has no keys for AWS, and no profile"))?;
        Ok(KNOWN.lock().entry(self.clone()).or_insert(keys).clone())
    }

    pub fn sign(&self, request: http::Request<Bytes>) -> io::Result<http::Request<Bytes>> {
        let (keys, (mut head, body)) = (self.keys()?, request.into_parts());
        let signer = keys.0.clone().with_request_signer(RequestSigner::new(self.name, &self.region));
        wait(async move {
            head.extensions.insert(PayloadHash::new(hex::encode(Platform.sha256(&body)?))?);
            signer.sign_with_credential(&mut head, &keys.current().await?, None).await?;
            Ok(http::Request::from_parts(head, body))
        })
    }

    /// One call in AWS's JSON protocol. The service's own refusal comes back as its name and its message.
    pub fn call(&self, url: &str, target: &str, input: &Value) -> io::Result<Result<Value, (String, String)>> {
        let version = if self.name == "sqs" { "1.0" } else { "1.1" };
        let request = http::Request::post(url)
            .header("content-type", format!("application/x-amz-json-{version}"))
            .header("x-amz-target", target)
            .body(input.to_string().into());
        let reply = web::send(self.sign(request.map_err(io::Error::other)?)?)?;
        let body: Value = serde_json::from_slice(reply.body()).unwrap_or_default();
        if reply.status().is_success() {
            return Ok(Ok(body));
        }
        let kind = body["__type"].as_str().and_then(|name| name.rsplit('#').next()).map(str::to_owned);
        let message = body["message"].as_str().or(body["Message"].as_str()).unwrap_or_default();
        Ok(Err((kind.unwrap_or_else(|| reply.status().to_string()), message.to_owned())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vended_keys_reach_only_below_the_folder_whatever_its_name() {
        let folder = Address::parse("s3://lake/a*/${x}?").unwrap().unwrap();
        let role = Role { arn: "arn:aws-cn:iam::123456789012:role/r".into(), external_id: None };
        let policy = reading(&folder, &Access::default(), &role);
        assert_eq!(policy["Statement"][0]["Resource"], "arn:aws-cn:s3:::lake/a${*}/${$}{x}${?}/*");
        assert_eq!(policy["Statement"][1]["Condition"]["StringLike"]["s3:prefix"], "a${*}/${$}{x}${?}/*");
    }
}
