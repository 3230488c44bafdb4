//! `firn serve`: its flags.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, value_parser};
use firn_server::Settings;
use firn_types::Result;

use crate::arguments::{Shared, duration};
use crate::cluster::{Coordinating, announce};

#[derive(Args)]
pub struct ServeArguments {
    /// The address and port; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8484")]
    listen: String,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS
    #[arg(long, alias = "insecure")]
    allow_plain_http: bool,
    /// Let clients use a file:// folder, an endpoint, or the server's credentials for a folder in a bucket
    #[arg(long, value_name = "URL_PREFIX")]
    allow_location: Vec<String>,
    /// Let clients send notifications to the webhooks below a URL, to an e-mail address, or to all of an @domain
    #[arg(long, value_name = "DESTINATION")]
    allow_destination: Vec<String>,
    /// How clients reach the server, if that is through a proxy [default: the request's Host]
    #[arg(long, value_name = "URL", value_parser = public_url)]
    public_url: Option<String>,
    /// The most sessions that may be open
    #[arg(long, value_name = "N", default_value = "1000", value_parser = value_parser!(u32).range(1..))]
    max_sessions: u32,
    /// How long a token or a result's URL lasts
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration)]
    token_lifetime: Duration,
    #[command(flatten)]
    workers: Coordinating,
}

fn public_url(text: &str) -> Result<String, &'static str> {
    let host = text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or_default().trim_end_matches('/');
    (!host.is_empty() && !host.contains(['/', '?', '#', ' ']))
        .then(|| text.to_owned())
        .ok_or("expected a URL with no path, such as https://firn.example.com")
}

/// It is not a flag, since every user of the machine can read those.
pub fn password_from_environment() -> Option<String> {
    std::env::var("FIRN_PASSWORD").ok().filter(|password| !password.is_empty())
}

pub fn run(shared: &Shared, arguments: ServeArguments) -> Result<ExitCode> {
    let settings = Settings {
        home: shared.home()?,
        limits: shared.limits(),
        listen: arguments.listen,
        tls: arguments.tls_cert.zip(arguments.tls_key),
        allows_plain_http: arguments.allow_plain_http,
        public_url: arguments.public_url,
        allowed_locations: arguments.allow_location,
        allowed_destinations: arguments.allow_destination,
        first_password: password_from_environment(),
        load_flags: crate::guesses::for_console(),
        most_sessions: arguments.max_sessions as usize,
        token_lifetime: arguments.token_lifetime,
        workforce: arguments.workers.start(shared, "join-token")?.map(|cluster| std::sync::Arc::new(cluster) as _),
    };
    firn_server::serve(settings, &announce).map(|()| ExitCode::SUCCESS)
}
