//! What only warehouses, resource monitors and users have.

use firn_types::{OptionValue, Options, Result, Setting};

use super::Parser;
use super::options::Repeats;
use crate::{AlterAction, ObjectKind, ObjectName, TokenAction};

const TOKEN_VERBS: [&str; 4] = ["ADD", "ROTATE", "MODIFY", "REMOVE"];
const TOKEN_WORDS: [&str; 2] = ["PROGRAMMATIC ACCESS TOKEN", "PAT"];

impl Parser<'_> {
    /// ALTER may leave out the name of the session's own warehouse or user, which is then empty.
    pub(super) fn own_name(&mut self, kind: ObjectKind) -> Option<ObjectName> {
        let is_action = self.peek().is_any(&["SET", "UNSET", "SUSPEND", "RESUME", "ABORT"])
            || TOKEN_VERBS.iter().any(|verb| self.at_token_action(verb));
        (is_action && matches!(kind, ObjectKind::Warehouse | ObjectKind::User)).then(|| ObjectName {
            database: None,
            schema: None,
            name: String::new(),
            span: Some(self.peek().span),
        })
    }

    pub(super) fn warehouse_action(&mut self) -> Result<AlterAction> {
        if self.eat("RESUME") {
            Ok(AlterAction::Resume { if_suspended: self.eat("IF SUSPENDED") })
        } else if self.eat("SUSPEND") {
            Ok(AlterAction::Suspend)
        } else if self.eat("ABORT ALL QUERIES") {
            Ok(AlterAction::AbortQueries)
        } else {
            Err(self.expected("SUSPEND, RESUME, ABORT ALL QUERIES, RENAME TO, SET or UNSET"))
        }
    }

    /// A resource monitor's options. TRIGGERS becomes one more: a list of `(PERCENT = n ACTION = word)`.
    pub(super) fn monitor_options(&mut self) -> Result<Options> {
        let mut options = Options::default();
        while !self.at_end() {
            let (start, mut triggers) = (self.peek().span, Vec::new());
            if !self.eat_any(&["TRIGGERS", "NOTRIGGERS"]) {
                self.add_setting(&mut options, Repeats::IfEqual, 0)?;
                continue;
            }
            while self.eat("ON") {
                let percent = OptionValue::Number(self.whole_number()?.to_string());
                self.expect("PERCENT DO")?;
                let action = self.eat_one(&["NOTIFY", "SUSPEND", "SUSPEND_IMMEDIATE"].map(|word| (word, word)));
                let action = action.ok_or_else(|| self.expected("NOTIFY, SUSPEND or SUSPEND_IMMEDIATE"))?;
                let parts =
                    [Setting::new("PERCENT", percent), Setting::new("ACTION", OptionValue::Word(action.into()))];
                triggers.push(OptionValue::Nested(parts.into_iter().collect()));
                self.eat(",");
            }
            let value = OptionValue::List(triggers);
            options.set(Setting { name: "TRIGGERS".into(), value, span: Some(self.since(start)) });
        }
        Ok(options)
    }

    /// What follows a user's name in ALTER USER, if it is about a programmatic access token.
    pub(super) fn token_action(&mut self) -> Result<Option<AlterAction>> {
        let Some(verb) = TOKEN_VERBS.into_iter().find(|verb| self.at_token_action(verb)) else { return Ok(None) };
        self.advance();
        self.eat_any(&TOKEN_WORDS);
        let is_lenient = self.eat(if verb == "ADD" { "IF NOT EXISTS" } else { "IF EXISTS" });
        let name = self.identifier("a token's name")?;
        let action = match verb {
            "ADD" => TokenAction::Add { if_not_exists: is_lenient, options: self.options(Repeats::Never)? },
            "ROTATE" => TokenAction::Rotate(self.options(Repeats::Never)?),
            "REMOVE" => TokenAction::Remove { if_exists: is_lenient },
            _ if self.eat("RENAME TO") => TokenAction::Rename(self.identifier("a token's name")?),
            _ if self.eat("SET") => TokenAction::Set(self.settings()?),
            _ if self.eat("UNSET") => TokenAction::Unset(self.parameter_names()?),
            _ => return Err(self.expected("RENAME TO, SET or UNSET")),
        };
        Ok(Some(AlterAction::Token(name, action)))
    }

    fn at_token_action(&self, verb: &str) -> bool {
        self.at(verb) && TOKEN_WORDS.iter().any(|words| self.ahead_is(1, words))
    }
}
