//! Builds object_store's client for a bucket. Each is kept, with its connections and tokens, for the whole process.
//!
//! Left without keys, the library asks the machine's metadata service for some. firn lets it do so only if
//! `FIRN_MACHINE_IDENTITY=1`, and otherwise sends unsigned requests.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzure, MicrosoftAzureBuilder};
use object_store::client::{HttpConnector, ReqwestConnector, SpawnedReqwestConnector};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::list::PaginatedListStore;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, RetryConfig};
use parking_lot::Mutex;

use crate::access::{Encryption, endpoint_url};
use crate::http::Connector;
use crate::runtime::runtime;
use crate::{Access, Address, Identity, Provider, aws, explain, web};

pub(crate) trait Client: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Client for T {}

/// Who polls a client's requests.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Caller {
    Firn,
    /// A query's runtime, which ends with the query and must not take connections with it.
    Query,
}

pub(crate) fn client(address: &Address, access: &Access, caller: Caller) -> io::Result<Arc<dyn Client>> {
    type Key = (Provider, String, Access, Caller);
    static CLIENTS: LazyLock<Mutex<HashMap<Key, Arc<dyn Client>>>> = LazyLock::new(Mutex::default);
    let clients = || CLIENTS.lock();
    let key = (address.provider.clone(), address.bucket.clone(), access.clone(), caller);
    if let Some(known) = clients().get(&key) {
        return Ok(known.clone());
    }
    let handle = runtime()?.handle().clone();
    let built = match caller {
        Caller::Firn => build(address, access, ReqwestConnector::default()),
        Caller::Query => build(address, access, SpawnedReqwestConnector::new(handle)),
    };
    let built = built.map_err(explain)?;
    Ok(clients().entry(key).or_insert(built).clone())
}

fn build(address: &Address, access: &Access, inner: impl HttpConnector) -> object_store::Result<Arc<dyn Client>> {
    let http = Connector { inner, provider: address.provider.clone() };
    Ok(match &address.provider {
        Provider::S3 => Arc::new(s3(address, access, http)?),
        Provider::Azure { host } => Arc::new(azure(host, address, access, http)?),
        Provider::Gcs => Arc::new(gcs(address, access, http)?),
    })
}

/// A bucket's region, and its server unless that is the region's usual one.
pub(crate) fn s3_place(address: &Address, access: &Access) -> io::Result<(String, Option<String>)> {
    let endpoint = endpoint(access, &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
    let usual = match address.scheme.as_str() {
        "s3gov" => "us-gov-west-1",
        "s3china" => "cn-north-1",
        _ => "us-east-1",
    };
    let region = match access.region.clone() {
        Some(region) => region,
        None => {
            let configured = aws::configured_region()?.unwrap_or(usual.to_owned());
            let asks = address.scheme == "s3" && endpoint.is_none();
            (if asks { region_of(&address.bucket, &configured)? } else { None }).unwrap_or(configured)
        }
    };
    let of_china = (address.scheme == "s3china").then(|| format!("https://s3.{region}.amazonaws.com.cn"));
    Ok((region, endpoint.or(of_china)))
}

/// Any region's server tells where a bucket is. The name goes in the path, where it may have dots.
fn region_of(bucket: &str, nearest: &str) -> io::Result<Option<String>> {
    let request = http::Request::head(format!("{}/{bucket}", aws::endpoint("s3", nearest))).body(Default::default());
    let reply = web::send(request.map_err(io::Error::other)?)?;
    Ok(reply.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok()).map(str::to_owned))
}

fn s3(address: &Address, access: &Access, http: impl HttpConnector) -> object_store::Result<AmazonS3> {
    use AmazonS3ConfigKey::{ContainerCredentialsFullUri, WebIdentityTokenFile};
    let failed = |cause: io::Error| object_store::Error::Generic { store: "S3", source: cause.into() };
    let (region, endpoint) = s3_place(address, access).map_err(failed)?;
    let is_operators = access.identity == Identity::Environment;
    let found = if is_operators { AmazonS3Builder::from_env() } else { AmazonS3Builder::new() };
    let mut builder = match aws::Keys::of(access, &region, true).map_err(failed)? {
        Some(keys) => found.with_credentials(Arc::new(keys)),
        None => {
            let has = |key| found.get_config_value(&key).is_some();
            let has_web_identity = has(WebIdentityTokenFile) && has(AmazonS3ConfigKey::RoleArn);
            let has_pod = has(ContainerCredentialsFullUri) && has(AmazonS3ConfigKey::ContainerAuthorizationTokenFile);
            let is_known = is_operators && access.role.is_none() && (has_web_identity || has_pod || trusts_machine());
            found.with_skip_signature(!is_known)
        }
    };
    let encrypted =
        |builder: AmazonS3Builder, kind| "aws_server_side_encryption".parse().map(|key| builder.with_config(key, kind));
    builder = match &access.encryption {
        None => builder,
        Some(Encryption::S3) => encrypted(builder, "AES256")?,
        Some(Encryption::Kms(None)) => encrypted(builder, "aws:kms")?,
        Some(Encryption::Kms(Some(key))) => builder.with_sse_kms_encryption(key),
    };
    if let Some(endpoint) = &endpoint {
        // This key comes before the other, and the environment may have set it.
        builder = builder.with_endpoint(endpoint).with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
    }
    let builder = builder.with_bucket_name(&address.bucket).with_region(region).with_retry(retries());
    builder.with_client_options(options(endpoint.as_deref())).with_http_connector(http).build()
}

fn azure(
    host: &str,
    address: &Address,
    access: &Access,
    http: impl HttpConnector,
) -> object_store::Result<MicrosoftAzure> {
    use AzureConfigKey::{AccessKey, AuthorityId, ClientId, ClientSecret, FederatedTokenFile, SasKey, Token};
    let builder = match &access.identity {
        Identity::Environment => {
            let found = access.tenant.iter().fold(MicrosoftAzureBuilder::from_env(), |own, id| own.with_tenant_id(id));
            let uses_cli = found.get_config_value(&AzureConfigKey::UseAzureCli).is_some_and(|flag| flag == "true");
            let has = |key| found.get_config_value(&key).is_some();
            let has_principal = has(ClientId) && has(AuthorityId) && (has(ClientSecret) || has(FederatedTokenFile));
            let is_known = has(AccessKey) || has(SasKey) || has(Token) || has_principal || uses_cli || trusts_machine();
            found.with_skip_signature(!is_known)
        }
        Identity::AzureSas(token) => MicrosoftAzureBuilder::new().with_config(SasKey, token),
        Identity::Anonymous | Identity::AwsKeys { .. } => MicrosoftAzureBuilder::new().with_skip_signature(true),
    };
    let endpoint = endpoint(access, &["AZURE_STORAGE_ENDPOINT"]).unwrap_or_else(|| format!("https://{host}"));
    let account = host.split_once('.').map_or(host, |(account, _)| account);
    let builder = builder.with_account(account).with_container_name(&address.bucket).with_retry(retries());
    builder.with_client_options(options(Some(&endpoint))).with_endpoint(endpoint).with_http_connector(http).build()
}

fn gcs(address: &Address, access: &Access, http: impl HttpConnector) -> object_store::Result<GoogleCloudStorage> {
    use GoogleConfigKey::{ApplicationCredentials, ServiceAccount, ServiceAccountKey};
    let builder = match &access.identity {
        Identity::Environment => {
            let found = GoogleCloudStorageBuilder::from_env();
            let login =
                std::env::home_dir().map(|home| home.join(".config/gcloud/application_default_credentials.json"));
            let has_login = login.is_some_and(|file| file.exists());
            let has = |key| found.get_config_value(&key).is_some();
            let is_known = has(ServiceAccount) || has(ServiceAccountKey) || has(ApplicationCredentials) || has_login;
            found.with_skip_signature(!is_known && !trusts_machine())
        }
        _ => GoogleCloudStorageBuilder::new().with_skip_signature(true),
    };
    let endpoint = endpoint(access, &["GOOGLE_BASE_URL"]);
    let builder = endpoint.iter().fold(builder, |builder, endpoint| builder.with_base_url(endpoint));
    let builder = builder.with_bucket_name(&address.bucket).with_retry(retries());
    builder.with_client_options(options(endpoint.as_deref())).with_http_connector(http).build()
}

pub(crate) fn trusts_machine() -> bool {
    variable(&["FIRN_MACHINE_IDENTITY"]).is_some_and(|value| value == "1")
}

pub(crate) fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

fn endpoint(access: &Access, variables: &[&str]) -> Option<String> {
    access.endpoint.clone().or_else(|| variable(variables).map(|typed| endpoint_url(&typed).unwrap_or(typed)))
}

fn options(endpoint: Option<&str>) -> ClientOptions {
    ClientOptions::new()
        .with_allow_http(endpoint.is_some_and(|endpoint| endpoint.starts_with("http://")))
        .with_connect_timeout(Duration::from_secs(5))
        .with_timeout(Duration::from_secs(120))
}

/// A server that refuses connections is given up on within about five seconds. `http` waits for one that is busy.
fn retries() -> RetryConfig {
    let backoff =
        BackoffConfig { init_backoff: Duration::from_millis(50), max_backoff: Duration::from_secs(2), base: 3. };
    RetryConfig { backoff, max_retries: 7, retry_timeout: Duration::from_secs(20) }
}
