//! What may stand at the cursor, for the shell and the console. It leaves no trace in the session or the history.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use firn_catalog::{Kind, Object, ROOT};
use firn_syntax::{ObjectKind, ObjectName, quote_identifier};
use firn_types::Result;
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::objects::column;
use crate::state::Session;
use crate::state::bound::{Access, Privilege};
use crate::state::privileges::class_of;
use crate::state::runner::Invocation;

const MOST_CHOICES: usize = 200;
const MOST_TABLES: usize = 20;
const KEYWORDS: &str = "after all alter and as begin between by call case clone columns commit copy create database databases \
    declare delete desc describe distinct drop dynamic else end execute exists explain false file file_format format from full \
    function grant group having if in inner insert into is join lateral left like limit list locks matched merge not null on \
    on_error optimize or order over partition pattern pipe pipes procedure qualify replace resume revoke right role rollback \
    schedule schema schemas select set show stage stages stream streams suspend table tables task tasks then transactions true \
    truncate union update use using vacuum values view views warehouse when where with";
const NAME: &str = r#"(?:[\w$]+|"(?:[^"\n]|"")+")"#;

#[derive(Default, Serialize, Deserialize)]
pub struct Completions {
    /// The end of the text before the cursor, which a choice replaces.
    pub typed: String,
    /// Columns come first, then objects, keywords and functions.
    pub choices: Vec<Choice>,
}

#[derive(Serialize, Deserialize)]
pub struct Choice {
    pub text: String,
    /// Such as `column` or `table`.
    pub kind: String,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

impl Session {
    /// `before` and `after` are the statement's text on either side of the cursor.
    pub fn complete(&mut self, before: &str, after: &str) -> Result<Completions> {
        static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r#"(@?)((?:{NAME}\.)*)([\w$]*)$"#)));
        static BEFORE_TABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(from|join|into|update)\s+$"));
        let Some(word) = WORD.captures(before) else { return Ok(Completions::default()) };
        let (is_stage, qualifier, typed) = (!word[1].is_empty(), word[2].trim_end_matches('.'), &word[3]);
        let mut found: Vec<(String, String)> = Vec::new();
        let wants_object = is_stage || BEFORE_TABLE.is_match(&before[..before.len() - word[0].len()]);
        if !wants_object {
            let columns = self.columns_named_in(&format!("{before}{after}"), qualifier)?;
            found.extend(columns.iter().map(|name| (name.clone(), "column".to_owned())));
        }
        let is_offered = |object: &Object| match object.kind() {
            Kind::Database | Kind::Schema => true,
            Kind::Function | Kind::Procedure | Kind::User => false,
            kind => is_stage == (kind == Kind::Stage),
        };
        for holder in self.holders_called(qualifier) {
            let objects = self.visible(self.catalog.children(holder)?)?.into_iter().filter(is_offered);
            found.extend(objects.map(|object| (object.name.clone(), class_of(&object).to_string().to_lowercase())));
        }
        let spelt =
            |name: &str| if typed.contains(char::is_uppercase) { name.to_uppercase() } else { name.to_lowercase() };
        let as_typed =
            |name: &str| Some(quote_identifier(name)).filter(|text| text != name).unwrap_or_else(|| spelt(name));
        let starts = |name: &str| name.to_lowercase().starts_with(&typed.to_lowercase());
        let names = found.into_iter().filter(|(name, _)| starts(name));
        let mut choices: Vec<Choice> = names.map(|(name, kind)| Choice { text: as_typed(&name), kind }).collect();
        if !wants_object && qualifier.is_empty() && !typed.is_empty() {
            let keywords = KEYWORDS.split_whitespace().map(|word| (word, "keyword"));
            let functions =
                firn_functions::functions::all().flat_map(|function| function.names).map(|name| (*name, "function"));
            let words = keywords.chain(functions).filter(|(word, _)| starts(word));
            choices.extend(words.map(|(word, kind)| Choice { text: spelt(word), kind: kind.to_owned() }));
        }
        let mut seen = BTreeSet::new();
        choices.retain(|choice| seen.insert(choice.text.clone()));
        choices.truncate(MOST_CHOICES);
        Ok(Completions { typed: typed.to_owned(), choices })
    }

    /// The schemas and databases whose objects may follow `qualifier`.
    fn holders_called(&self, qualifier: &str) -> Vec<uuid::Uuid> {
        let id = |found: Result<Object>| found.ok().map(|object| object.id);
        if qualifier.is_empty() {
            let current = [id(self.schema_or_current(None, None)), id(self.database_or_current(None)), Some(ROOT)];
            return current.into_iter().flatten().collect();
        }
        let named =
            |class, kind| id(ObjectName::parse_as(class, qualifier, None).and_then(|name| self.object(kind, &name)));
        named(ObjectKind::Schema, Kind::Schema).into_iter().chain(named(ObjectKind::Database, Kind::Database)).collect()
    }

    /// Those of the tables that `text` names. With a `qualifier`, only of the one that has it as its name or alias.
    fn columns_named_in(&mut self, text: &str, qualifier: &str) -> Result<Vec<String>> {
        static TABLE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(&format!(r"(?i)(?:\b(?:from|join|into|update|using|table)\s+|,\s*)({NAME}(?:\.{NAME})*)"))
        });
        static ALIAS: LazyLock<Regex> = LazyLock::new(|| pattern(&format!(r"(?i)^\s+(?:as\s+)?({NAME})")));
        let mut tables = Vec::new();
        for name in TABLE.captures_iter(text).filter_map(|found| found.get(1)) {
            let alias = ALIAS.captures(&text[name.end()..]).and_then(|found| found.get(1)).map(|own| own.as_str());
            let mut spellings = [Some(name.as_str()), name.as_str().rsplit('.').next(), alias].into_iter().flatten();
            if tables.len() < MOST_TABLES
                && (qualifier.is_empty() || spellings.any(|own| own.eq_ignore_ascii_case(qualifier)))
                && let Ok(Some(table)) =
                    ObjectName::parse(name.as_str(), None).and_then(|name| self.lookup(Kind::Table, &name))
                && self.may(&Access::of(&table, Privilege::Describe))?
            {
                tables.push(table);
            }
        }
        self.look(Invocation::of("", &Arc::default()), |run| {
            // A table that cannot be opened says why when the statement is run.
            let columns = tables.iter().filter_map(|table| column::described(run, table).ok().flatten());
            Ok(columns.flatten().map(|own| own.column.name).collect())
        })
    }
}
