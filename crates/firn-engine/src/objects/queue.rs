//! An SQS queue to which a bucket sends its events, as a notification integration names it.

use std::io;

use firn_store::aws::{self, Role, Service};
use firn_types::{Error, Options, Result};
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::integration::required;
use crate::state::Session;

pub(crate) const PROVIDER: &str = "AWS_SQS";
const WAIT_SECONDS: u32 = 10;

pub(crate) struct Queue {
    url: String,
    /// The service's own URL, which takes the requests.
    server: String,
    service: Service,
}

impl Queue {
    /// It makes no request, and fails for a queue that the operator does not allow.
    pub fn of(session: &Session, options: &Options) -> Result<Queue> {
        for setting in options.iter() {
            match setting.name.as_str() {
                "ENABLED" => drop(setting.boolean()?),
                "TYPE" | "DIRECTION" | "NOTIFICATION_PROVIDER" => {}
                "AWS_SQS_ARN" | "AWS_SQS_ROLE_ARN" | "AWS_SQS_EXTERNAL_ID" => drop(setting.text()?),
                _ => return Err(setting.unknown()),
            }
        }
        let arn = required(options, "AWS_SQS_ARN")?;
        let is_plain =
            |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let parts: Vec<&str> = arn.text()?.split(':').collect();
        let (["arn", _, "sqs", region, account, name], true) = (&parts[..], parts.iter().all(is_plain)) else {
            return Err(arn.invalid("an ARN such as 'arn:aws:sqs:eu-west-1:123456789012:events'"));
        };
        let text = |name| options.get(name).and_then(|setting| setting.text().ok()).map(str::to_owned);
        let role = text("AWS_SQS_ROLE_ARN").map(|arn| Role { arn, external_id: text("AWS_SQS_EXTERNAL_ID") });
        let server = aws::endpoint("sqs", region);
        let url = format!("{}/{account}/{name}", server.trim_end_matches('/'));
        Url::parse(&url).map_err(|cause| Error::storage("find the queue", cause))?;
        let service = Service { name: "sqs", region: (*region).to_owned(), role };
        session.check_destination(&url).map(|()| Queue { url, server, service })
    }

    fn call(&self, action: &str, mut input: Value) -> io::Result<Value> {
        input["QueueUrl"] = self.url.as_str().into();
        let output = self.service.call(&self.server, &format!("AmazonSQS.{action}"), &input)?;
        output.map_err(|(kind, message)| io::Error::other(format!("SQS answered {action} with {kind}. {message}")))
    }

    /// Waits a while for events, and gives `take` the URL of each new object. They then leave the queue.
    pub fn receive(&self, mut take: impl FnMut(String)) -> io::Result<()> {
        let reply =
            self.call("ReceiveMessage", json!({ "MaxNumberOfMessages": 10, "WaitTimeSeconds": WAIT_SECONDS }))?;
        let Some(messages) = reply["Messages"].as_array().filter(|all| !all.is_empty()) else { return Ok(()) };
        messages.iter().flat_map(|message| objects(message["Body"].as_str().unwrap_or_default())).for_each(&mut take);
        let entry =
            |(id, message): (usize, &Value)| json!({ "Id": id.to_string(), "ReceiptHandle": message["ReceiptHandle"] });
        self.call("DeleteMessageBatch", json!({ "Entries": messages.iter().enumerate().map(entry).collect::<Value>() }))
            .map(drop)
    }
}

/// Those that one message tells of, whether S3 sent it or SNS or EventBridge passed it on.
fn objects(body: &str) -> Vec<String> {
    let event: Value = serde_json::from_str(body).unwrap_or_default();
    if let Some(inner) = event["Message"].as_str() {
        return objects(inner);
    }
    let records = event["Records"].as_array().into_iter().flatten().map(|record| &record["s3"]);
    let url = |about: &Value| {
        let (bucket, key) = (about["bucket"]["name"].as_str()?, about["object"]["key"].as_str()?);
        // A key is spelt as a value in a form is.
        let (_, key) = form_urlencoded::parse(format!("key={key}").as_bytes()).into_owned().next()?;
        Some(format!("s3://{bucket}/{key}"))
    };
    records.chain([&event["detail"]]).filter_map(url).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_read_however_they_came() {
        let about = json!({ "bucket": { "name": "lake" }, "object": { "key": "in/day%3D1/a+b%2Bc.csv" } });
        let direct = json!({ "Records": [{ "s3": about }] }).to_string();
        for body in [json!({ "Message": direct }).to_string(), json!({ "detail": about }).to_string(), direct] {
            assert_eq!(objects(&body), ["s3://lake/in/day=1/a b+c.csv"]);
        }
        assert!(objects(r#"{"Event": "s3:TestEvent"}"#).is_empty());
    }
}
