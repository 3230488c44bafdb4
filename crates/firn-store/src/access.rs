//! How a bucket is reached: CREDENTIALS, ENDPOINT, REGION and ENCRYPTION. No error here shows a value that was typed
//! in CREDENTIALS.

use std::fmt;

use firn_types::{Code, Error, OptionValue, Options, Result, Setting};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::aws::Role;
use crate::{Address, Provider};

#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Identity {
    /// Requests are not signed, as for a public bucket.
    #[default]
    Anonymous,
    /// Whatever the provider's usual environment variables give.
    Environment,
    AwsKeys {
        id: String,
        secret: String,
        token: Option<String>,
    },
    AzureSas(String),
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Identity")
    }
}

/// What S3 is asked to do with new files. Without it, the bucket's own setting applies.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Encryption {
    S3,
    Kms(Option<String>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    pub identity: Identity,
    /// A URL with no final slash.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub(crate) encryption: Option<Encryption>,
    /// What the identity assumes on AWS, and the directory in which it signs in on Azure.
    pub(crate) role: Option<Role>,
    pub(crate) tenant: Option<String>,
}

impl Access {
    /// The options that [`Access::apply`] reads.
    pub const OPTIONS: [&str; 5] = ["CREDENTIALS", "ENCRYPTION", "ENDPOINT", "REGION", "STORAGE_ENDPOINT"];

    pub fn with_identity(identity: Identity) -> Access {
        Access { identity, ..Access::default() }
    }

    /// Lays those of `options` that are among [`Access::OPTIONS`] over this.
    pub fn apply(mut self, options: &Options) -> Result<Access> {
        for setting in options.iter() {
            match setting.name.as_str() {
                "CREDENTIALS" => self.identity = identity(setting)?,
                "ENCRYPTION" => self.encryption = encryption(setting)?,
                "ENDPOINT" | "STORAGE_ENDPOINT" => self.endpoint = Some(endpoint(setting)?),
                "REGION" => self.region = Some(region(setting)?),
                _ => {}
            }
        }
        Ok(self)
    }

    /// Takes up whom a storage integration or a volume is to act as.
    pub fn acting_as(mut self, options: &Options) -> Result<Access> {
        let text = |name| options.get(name).map(|setting| setting.text().map(str::to_owned)).transpose();
        let external_id = text("STORAGE_AWS_EXTERNAL_ID")?;
        self.role = text("STORAGE_AWS_ROLE_ARN")?.map(|arn| Role { arn, external_id });
        self.tenant = text("AZURE_TENANT_ID")?;
        // It goes into the path of a request that carries the operator's secret.
        let is_name =
            |id: &str| !id.contains("..") && id.chars().all(|c| c.is_ascii_alphanumeric() || "-.<>_ ".contains(c));
        match options.get("AZURE_TENANT_ID").filter(|_| !self.tenant.as_deref().is_none_or(is_name)) {
            Some(setting) => Err(setting.invalid("the id or the domain of a tenant")),
            None => Ok(self),
        }
    }

    /// Fails if this is for another provider than that of `address`.
    pub(crate) fn check_suits(&self, address: &Address) -> Result<()> {
        let is_s3 = address.provider == Provider::S3;
        let (fault, hint) = match &self.identity {
            Identity::AwsKeys { .. } if !is_s3 => ("AWS keys", "Use AZURE_SAS_TOKEN, or a STORAGE_INTEGRATION."),
            Identity::AzureSas(_) if !matches!(address.provider, Provider::Azure { .. }) => {
                ("AZURE_SAS_TOKEN", "Use AWS_KEY_ID and AWS_SECRET_KEY, or a STORAGE_INTEGRATION.")
            }
            _ if self.encryption.is_some() && !is_s3 => ("this ENCRYPTION", "Set the encryption on the bucket."),
            _ if self.region.is_some() && !is_s3 => ("REGION", "Only S3 has one."),
            _ if address.scheme == "s3compat" && self.endpoint.is_none() => {
                let error = Error::compilation(Code::INVALID_VALUE, "an s3compat:// location needs an ENDPOINT");
                return Err(error.with_hint("Name its server, as in ENDPOINT = 'store.example.com'."));
            }
            _ => return Ok(()),
        };
        let message = format!("{fault} cannot be used with a {}:// location", address.scheme);
        Err(Error::compilation(Code::INVALID_VALUE, message).with_hint(hint))
    }
}

fn nested(setting: &Setting, example: &str) -> Result<Options> {
    match &setting.value {
        OptionValue::Nested(options) => Ok(options.clone()),
        OptionValue::List(items) if items.is_empty() => Ok(Options::default()),
        _ => Err(unshown(setting, &format!("a list such as ({example})"))),
    }
}

fn unshown(setting: &Setting, expected: &str) -> Error {
    Error::compilation(Code::INVALID_VALUE, format!("invalid value for parameter '{}'", setting.name))
        .with_hint(format!("{} takes {expected}.", setting.name))
        .at(setting.span)
}

fn identity(setting: &Setting) -> Result<Identity> {
    let mut given = nested(setting, "AWS_KEY_ID = '...' AWS_SECRET_KEY = '...'")?;
    let mut take = |name: &str| {
        let text = |key: Setting| match key.text().map(str::trim) {
            // It goes into a header, where nothing else is valid.
            Ok(text) if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(text.to_owned()),
            _ => Err(unshown(&key, "a string of letters, digits and punctuation")),
        };
        given.remove(name).map(text).transpose()
    };
    let parts = (take("AWS_KEY_ID")?, take("AWS_SECRET_KEY")?, take("AWS_TOKEN")?, take("AZURE_SAS_TOKEN")?);
    match (given.iter().next(), parts) {
        (Some(other), _) if other.name == "AWS_ROLE" => Err(other.unsupported()),
        (Some(other), _) => Err(other.unknown()),
        (_, (None, None, None, None)) => Ok(Identity::Anonymous),
        (_, (Some(id), Some(secret), token, None)) => Ok(Identity::AwsKeys { id, secret, token }),
        (_, (None, None, None, Some(sas))) => Ok(Identity::AzureSas(sas)),
        _ => Err(unshown(setting, "both AWS_KEY_ID and AWS_SECRET_KEY, or AZURE_SAS_TOKEN alone")),
    }
}

fn encryption(setting: &Setting) -> Result<Option<Encryption>> {
    let mut given = nested(setting, "TYPE = 'AWS_SSE_S3'")?;
    let kind = given.remove("TYPE").and_then(|kind| kind.keyword());
    let encryption = match kind.as_deref().unwrap_or("NONE") {
        "NONE" => None,
        "AWS_SSE_S3" => Some(Encryption::S3),
        "AWS_SSE_KMS" => {
            Some(Encryption::Kms(given.remove("KMS_KEY_ID").map(|key| key.text().map(str::to_owned)).transpose()?))
        }
        other => return Err(Error::unsupported(format!("ENCRYPTION of TYPE {other}")).at(setting.span)),
    };
    given.iter().next().map_or(Ok(encryption), |other| Err(other.unsupported()))
}

/// A bare host means HTTPS, unless it is this machine.
pub(crate) fn endpoint_url(typed: &str) -> Option<String> {
    let has_scheme = typed.contains("://");
    let mut url = Url::parse(&if has_scheme { typed.to_owned() } else { format!("https://{typed}") }).ok()?;
    let is_loopback = match url.host()? {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    };
    if is_loopback && !has_scheme {
        url.set_scheme("http").ok()?;
    }
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    (is_plain && matches!(url.scheme(), "http" | "https")).then(|| url.as_str().trim_end_matches('/').to_owned())
}

fn endpoint(setting: &Setting) -> Result<String> {
    let expected = "a host such as 'store.example.com', or a URL such as 'http://10.0.0.5:9000'";
    setting.text().ok().and_then(endpoint_url).ok_or_else(|| unshown(setting, expected))
}

fn region(setting: &Setting) -> Result<String> {
    let is_name = |name: &&str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    setting.text().ok().filter(is_name).map(str::to_owned).ok_or_else(|| setting.invalid("a name such as 'eu-west-1'"))
}
