//! The SMTP server that the operator names. Its URL may hold a password, so it comes from the environment and is no flag.

use std::time::Duration;

use firn_catalog::Message;
use firn_types::{Code, Error, ErrorKind, Result};
use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::{SmtpTransport, Transport};

const URL: &str = "FIRN_SMTP_URL";
const SENDER: &str = "FIRN_MAIL_FROM";

pub(crate) struct Mailer {
    server: lettre::transport::smtp::SmtpTransportBuilder,
    sender: Mailbox,
}

impl Mailer {
    pub fn of_environment() -> Result<Mailer> {
        let server = std::env::var(URL).ok().and_then(|url| SmtpTransport::from_url(&url).ok());
        let sender = std::env::var(SENDER).ok().and_then(|address| address.parse().ok());
        server.zip(sender).map(|(server, sender)| Mailer { server, sender }).ok_or_else(|| {
            Error::new(ErrorKind::Statement, Code::INVALID_VALUE, "firn has no SMTP server to send e-mail through.")
                .with_hint(format!("The operator sets {URL}, such as smtps://user:password@host, and {SENDER}."))
        })
    }

    /// `id` lets a mailbox notice a message that comes twice.
    pub fn send(self, id: uuid::Uuid, message: &Message, timeout: Duration) -> Result<(), Box<dyn std::error::Error>> {
        let id = format!("<{id}@{}>", self.sender.email.domain());
        let mut mail = lettre::Message::builder().from(self.sender).subject(&message.subject).message_id(Some(id));
        for address in &message.to {
            mail = mail.to(Mailbox::new(None, address.parse()?));
        }
        for address in &message.cc {
            mail = mail.cc(Mailbox::new(None, address.parse()?));
        }
        for address in &message.bcc {
            mail = mail.bcc(Mailbox::new(None, address.parse()?));
        }
        let kind = if message.is_html { ContentType::TEXT_HTML } else { ContentType::TEXT_PLAIN };
        self.server.timeout(Some(timeout)).build().send(&mail.header(kind).body(message.text.clone())?)?;
        Ok(())
    }
}
