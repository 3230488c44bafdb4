//! Table features. Each one shuts out some readers or writers, so a table lists only those it has needed.

use std::collections::BTreeSet;

use firn_types::{Error, Result, Schema, SqlType, VariantStorage, Zone};
use serde::{Deserialize, Serialize};

use super::actions::{Commit, Metadata};
use super::schema::{column_rule, maps_columns, variant_storage};

const APPEND_ONLY: &str = "appendOnly";
const COLUMN_DEFAULTS: &str = "allowColumnDefaults";
const COLUMN_MAPPING: &str = "columnMapping";
const DOMAIN_METADATA: &str = "domainMetadata";
const INVARIANTS: &str = "invariants";
const TIMESTAMP_NTZ: &str = "timestampNtz";
const VARIANT: &str = "variantType";
const SHREDDING: &str = "variantShredding";

const READER_FEATURES: [&str; 4] = [COLUMN_MAPPING, TIMESTAMP_NTZ, VARIANT, SHREDDING];
/// Each with the first writer version that has it without listing it.
const LEGACY_FEATURES: [(u32, &str); 7] = [
    (2, APPEND_ONLY),
    (2, INVARIANTS),
    (3, "checkConstraints"),
    (4, "changeDataFeed"),
    (4, "generatedColumns"),
    (5, COLUMN_MAPPING),
    (6, "identityColumns"),
];
const CHANGE_FEED: &str = "delta.enableChangeDataFeed";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Protocol {
    min_reader_version: u32,
    min_writer_version: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    reader_features: Option<BTreeSet<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    writer_features: Option<BTreeSet<String>>,
}

impl Default for Protocol {
    fn default() -> Protocol {
        Protocol { min_reader_version: 1, min_writer_version: 2, reader_features: None, writer_features: None }
    }
}

impl Protocol {
    /// The least protocol that has this one's features and those the table now needs.
    pub fn covering(&self, schema: &Schema, metadata: &Metadata, has_domains: bool) -> Protocol {
        let storage = schema.has_variants().then(|| variant_storage(metadata));
        let is_ntz = |sql_type| matches!(sql_type, SqlType::Timestamp { zone: Zone::Ntz, .. });
        let member_types = schema.members().map(|member| member.structure.sql_type());
        let needs = [
            (COLUMN_MAPPING, maps_columns(metadata)),
            (DOMAIN_METADATA, has_domains),
            (APPEND_ONLY, metadata.configuration.contains_key(crate::design::APPEND_ONLY)),
            (INVARIANTS, schema.columns.iter().any(|column| !column.nullable)),
            (TIMESTAMP_NTZ, schema.columns.iter().map(|column| column.sql_type).chain(member_types).any(is_ntz)),
            (VARIANT, matches!(storage, Some(VariantStorage::Shredded | VariantStorage::Whole))),
            (SHREDDING, storage == Some(VariantStorage::Shredded)),
        ];
        let mut writer = self.writer_features.clone().unwrap_or_default();
        writer.extend(needs.iter().filter(|(_, needed)| *needed).map(|(feature, _)| (*feature).to_owned()));
        if self.writer_features.is_none()
            && writer.iter().all(|needed| self.implied_features().any(|has| has == needed))
        {
            return self.clone();
        }
        // Only another writer sets these versions, for a feature that it uses.
        if self.min_writer_version > 2 {
            writer.extend(self.implied_features().map(str::to_owned));
        }
        // The readers that lack these are the reason for such a table, even if it once had them.
        writer.retain(|name| storage != Some(VariantStorage::Json) || ![VARIANT, SHREDDING].contains(&name.as_str()));
        let had_features = self.reader_features.as_ref().is_some_and(|features| !features.is_empty());
        let reader: BTreeSet<_> =
            writer.iter().filter(|name| READER_FEATURES.contains(&name.as_str())).cloned().collect();
        Protocol {
            min_reader_version: match (reader.is_empty(), had_features) {
                (true, true) => 1,
                (true, false) => self.min_reader_version,
                (false, _) => 3,
            },
            min_writer_version: 7,
            reader_features: if reader.is_empty() {
                self.reader_features.clone().filter(|_| !had_features)
            } else {
                Some(reader)
            },
            writer_features: Some(writer),
        }
    }

    /// Refuses a table that another writer, or a newer firn, has given a feature without which firn would misread it.
    pub fn check(&self) -> Result<()> {
        let (reader, writer) = (self.min_reader_version, self.min_writer_version);
        if !matches!((reader, writer), (1 | 2, 1..=7) | (3, 7)) {
            return Err(Error::unsupported(format_args!("Delta reader version {reader}, writer version {writer}")));
        }
        match self.reader_features.iter().flatten().find(|feature| !READER_FEATURES.contains(&feature.as_str())) {
            Some(feature) => Err(Error::unsupported(format_args!("Delta table feature {feature}"))),
            None => Ok(()),
        }
    }

    /// Refuses a commit that would break a rule which another writer has set. Such a table can still be read.
    pub fn check_commit(&self, metadata: &Metadata, commit: &Commit) -> Result<()> {
        let refuse =
            |what: String, hint: &str| Err(Error::unsupported(format!("writing a table with {what}")).with_hint(hint));
        let is_known = |feature: &str| {
            [DOMAIN_METADATA, COLUMN_DEFAULTS].contains(&feature)
                || READER_FEATURES.contains(&feature)
                || LEGACY_FEATURES.iter().any(|(_, known)| *known == feature)
        };
        if let Some(feature) = self.writer_features.iter().flatten().find(|feature| !is_known(feature)) {
            return refuse(format!("the Delta table feature {feature}"), "Drop it in the engine that added it.");
        }
        let adds_rows = commit.adds.iter().any(|add| add.data_change);
        let constraint = metadata.configuration.keys().find_map(|key| key.strip_prefix("delta.constraints."));
        if let Some(name) = constraint.filter(|_| adds_rows || commit.metadata.is_some()) {
            return refuse(
                format!("the CHECK constraint {name}"),
                "firn does not check it. Drop it in the engine that added it.",
            );
        }
        // firn would also drop these when it writes the columns again.
        if (adds_rows || commit.metadata.is_some())
            && let Some(rule) = column_rule(metadata)
        {
            return refuse(rule, "firn does not apply it. Drop it in the engine that added it.");
        }
        // Readers of the feed work out appends and removals of whole files by themselves.
        let has_feed = metadata.configuration.get(CHANGE_FEED).is_some_and(|on| on.eq_ignore_ascii_case("true"));
        if has_feed && adds_rows && commit.removes.iter().any(|remove| remove.data_change) {
            return refuse(CHANGE_FEED.to_owned(), "firn can append to it, but does not record changes to rows.");
        }
        Ok(())
    }

    /// Those that a writer version before 7 has without listing them.
    fn implied_features(&self) -> impl Iterator<Item = &'static str> {
        let version = if self.writer_features.is_none() { self.min_writer_version } else { 0 };
        LEGACY_FEATURES.into_iter().filter(move |(since, _)| *since <= version).map(|(_, feature)| feature)
    }
}
