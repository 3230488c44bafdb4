//! AWS Glue, where an Iceberg table is an entry whose parameters name its metadata file.

use std::io;

use firn_store::aws::{self, Role, Service};
use firn_types::{Error, Options, Result};
use serde_json::{Value, json};

use super::{COMMON, Entry, check_known, region, text};

const NOT_FOUND: &str = "EntityNotFoundException";
/// Glue does not read the metadata, so the entry repeats these of it.
const UUID: &str = "firn.table-uuid";
const VERSION: &str = "firn.delta-version";

pub(super) struct Glue {
    pub url: String,
    service: Service,
    catalog_id: Option<String>,
}

impl Glue {
    pub fn of(options: &Options) -> Result<Glue> {
        check_known(
            options,
            &[&COMMON, &["GLUE_AWS_ROLE_ARN", "GLUE_AWS_EXTERNAL_ID", "GLUE_CATALOG_ID", "GLUE_REGION"]],
        )?;
        let external_id = text(options, "GLUE_AWS_EXTERNAL_ID")?;
        let role = text(options, "GLUE_AWS_ROLE_ARN")?.map(|arn| Role { arn, external_id });
        let service = Service::new("glue", region(options, "GLUE_REGION")?, role);
        let service = service.map_err(|cause| Error::storage("find the region of Glue", cause))?;
        Ok(Glue { url: aws::endpoint("glue", &service.region), service, catalog_id: text(options, "GLUE_CATALOG_ID")? })
    }

    /// `None` if Glue refuses with the error `expected`.
    fn call(&self, action: &str, mut input: Value, expected: &str) -> io::Result<Option<Value>> {
        self.catalog_id.iter().for_each(|id| input["CatalogId"] = id.as_str().into());
        match self.service.call(&self.url, &format!("AWSGlue.{action}"), &input)? {
            Ok(output) => Ok(Some(output)),
            Err((kind, _)) if kind == expected => Ok(None),
            Err((kind, message)) => Err(io::Error::other(format!("Glue answered {action} with {kind}. {message}"))),
        }
    }

    pub fn load(&self, database: &str, name: &str) -> io::Result<Option<Entry>> {
        let found = self.call("GetTable", json!({ "DatabaseName": database, "Name": name }), NOT_FOUND)?;
        Ok(found.map(|found| {
            let parameter = |name: &str| found["Table"]["Parameters"][name].as_str().unwrap_or_default().to_owned();
            Entry {
                location: parameter("metadata_location"),
                uuid: parameter(UUID),
                version: parameter(VERSION).parse().ok(),
                revision: found["Table"]["VersionId"].as_str().map(str::to_owned),
                metadata: Value::Null,
            }
        }))
    }

    pub fn point(&self, database: &str, name: &str, entry: &Entry, current: Option<&Entry>) -> io::Result<()> {
        let mut schemas = entry.metadata["schemas"].as_array().into_iter().flatten();
        let schema = schemas.find(|schema| schema["schema-id"] == entry.metadata["current-schema-id"]);
        let columns = schema.and_then(|schema| schema["fields"].as_array()).into_iter().flatten().map(column);
        let table = json!({
            "Name": name,
            "TableType": "EXTERNAL_TABLE",
            "StorageDescriptor": { "Location": entry.metadata["location"], "Columns": columns.collect::<Value>() },
            "Parameters": {
                "table_type": "ICEBERG",
                "metadata_location": entry.location,
                UUID: entry.uuid,
                VERSION: entry.version.unwrap_or_default().to_string(),
            },
        });
        let mut input = json!({ "DatabaseName": database, "TableInput": table });
        let Some(current) = current else {
            if self.call("CreateTable", input.clone(), NOT_FOUND)?.is_none() {
                self.call(
                    "CreateDatabase",
                    json!({ "DatabaseInput": { "Name": database } }),
                    "AlreadyExistsException",
                )?;
                self.call("CreateTable", input, "")?;
            }
            return Ok(());
        };
        // Glue limits how many old entries it keeps. The revision makes a rival's change fail this one.
        input["SkipArchive"] = true.into();
        current.revision.iter().for_each(|revision| input["VersionId"] = revision.as_str().into());
        self.call("UpdateTable", input, "").map(drop)
    }

    pub fn remove(&self, database: &str, name: &str) -> io::Result<()> {
        self.call("DeleteTable", json!({ "DatabaseName": database, "Name": name }), NOT_FOUND).map(drop)
    }
}

/// For Glue's own pages. Engines read the metadata file.
fn column(field: &Value) -> Value {
    let hive_type = match field["type"].as_str().unwrap_or("string") {
        "long" => "bigint",
        "timestamptz" => "timestamp",
        "variant" => "string",
        other => other,
    };
    json!({ "Name": field["name"], "Type": hive_type.replace(' ', "") })
}
