//! GRANT, REVOKE, SHOW GRANTS and USE ROLE. Each function starts after its first keywords.

use firn_types::{Code, Error, Result};

use super::Parser;
use super::definitions::KINDS;
use crate::ObjectKind::{self, Database, DatabaseRole, Role, Schema, Table, User};
use crate::lexer::Kind;
use crate::{
    Grant, GrantAction, GrantTarget, Granted, Identifier, Named, SecondaryRoles, ShownGrants, Statement, Transfer,
};

/// What a schema may hold in Snowflake and not in firn. Set-up scripts grant on all of them, and on future ones.
#[rustfmt::skip]
pub const ABSENT_CLASSES: &[&str] = &[
    "AGENT", "AGGREGATION POLICY", "AUTHENTICATION POLICY", "CORTEX SEARCH SERVICE", "DATA METRIC FUNCTION",
    "DATASET", "DBT PROJECT", "GIT REPOSITORY", "HYBRID TABLE", "IMAGE REPOSITORY",
    "MASKING POLICY", "MODEL", "NETWORK RULE", "NOTEBOOK", "PACKAGES POLICY", "PASSWORD POLICY",
    "PROJECTION POLICY", "ROW ACCESS POLICY", "SECRET", "SEMANTIC VIEW", "SERVICE", "SESSION POLICY", "SNAPSHOT",
    "STREAMLIT",
];
const ABSENT_FROM_ACCOUNT: &[&str] =
    &["COMPUTE POOL", "CONNECTION", "FAILOVER GROUP", "NETWORK POLICY", "REPLICATION GROUP"];

pub(super) fn plural(class: &str) -> String {
    class.strip_suffix('Y').map_or_else(|| format!("{class}S"), |stem| format!("{stem}IES"))
}

impl Parser<'_> {
    pub(super) fn grant(&mut self) -> Result<Statement> {
        let what = self.granted()?;
        self.expect("TO")?;
        let grantee = self.grantee()?;
        let copies_grants = self.eat_one(&[("COPY CURRENT GRANTS", true), ("REVOKE CURRENT GRANTS", false)]);
        if let Granted::Privileges(privileges, on) = &what
            && matches!(&privileges[..], [only] if only.name == "OWNERSHIP")
            && !matches!(on, GrantTarget::Inside { is_future: true, .. })
        {
            return Ok(Statement::Transfer(Box::new(Transfer { on: on.clone(), to: grantee, copies_grants })));
        }
        let with_option = matches!(what, Granted::Privileges(..)) && self.eat("WITH GRANT OPTION");
        Ok(Statement::Grant(Box::new(Grant { action: GrantAction::Grant { with_option }, what, grantee })))
    }

    pub(super) fn revoke(&mut self) -> Result<Statement> {
        let (only_option, what) = (self.eat("GRANT OPTION FOR"), self.granted()?);
        self.expect("FROM")?;
        let grantee = self.grantee()?;
        let cascades = self.eat_one(&[("CASCADE", true), ("RESTRICT", false)]).unwrap_or(false);
        Ok(Statement::Grant(Box::new(Grant { action: GrantAction::Revoke { only_option, cascades }, what, grantee })))
    }

    fn granted(&mut self) -> Result<Granted> {
        self.refuse("granting ", &["APPLICATION ROLE", "SERVICE ROLE", "CALLER", "INHERITED"])?;
        if let Some(kind) = self.eat_one(&[("ROLE", Role), ("DATABASE ROLE", DatabaseRole)]) {
            return self.separated(|parser| parser.named(kind)).map(Granted::Roles);
        }
        let is_all = self.eat_any(&["ALL PRIVILEGES", "ALL"]);
        let privileges = if is_all { Vec::new() } else { self.separated(Self::privilege)? };
        self.expect("ON")?;
        Ok(Granted::Privileges(privileges, self.grant_target()?))
    }

    fn privilege(&mut self) -> Result<Identifier> {
        let (start, mut words) = (self.peek().span, Vec::new());
        while let Kind::Word(word) = &self.peek().kind
            && !self.peek().is_any(&["ON", "TO", "FROM"])
        {
            words.push(word.clone());
            self.advance();
        }
        if words.is_empty() {
            return Err(self.expected("a privilege, such as SELECT, or ROLE and a name"));
        }
        Ok(Identifier { name: words.join(" "), span: self.since(start) })
    }

    fn grant_target(&mut self) -> Result<GrantTarget> {
        if self.eat("ACCOUNT") {
            return Ok(GrantTarget::Account);
        }
        let Some(is_future) = self.eat_one(&[("ALL", false), ("FUTURE", true)]) else {
            return self.securable().map(GrantTarget::Object);
        };
        let held = KINDS.into_iter().filter(|kind| !kind.is_of_account() && *kind != DatabaseRole);
        let mut classes = held.map(|kind| kind.to_string()).chain(ABSENT_CLASSES.iter().map(ToString::to_string));
        let class = classes.find(|class| self.eat(&plural(class)));
        let class = class.ok_or_else(|| self.expected("a kind of object in the plural, such as TABLES or SCHEMAS"))?;
        self.expect("IN")?;
        if class == "SCHEMA" && !self.at("DATABASE") {
            return Err(self.expected("DATABASE"));
        }
        Ok(GrantTarget::Inside { class, holder: self.holder()?, is_future })
    }

    /// A table's name needs no keyword.
    fn securable(&mut self) -> Result<Named> {
        let is_bare_name = |parser: &Self, words: &str| {
            let next = parser.peek_at(words.split(' ').count());
            next.kind == Kind::End || next.is_any(&["TO", "FROM", "."])
        };
        let mut absent = ABSENT_CLASSES.iter().chain(ABSENT_FROM_ACCOUNT);
        if let Some(class) = absent.find(|class| self.at(class) && !is_bare_name(self, class)) {
            let message = format!("The {} does not exist: firn has none.", class.to_lowercase());
            return Err(Error::compilation(Code::NOT_FOUND, message).at(self.peek().span));
        }
        let kind = KINDS.into_iter().find(|kind| !is_bare_name(self, &kind.to_string()) && self.eat(&kind.to_string()));
        let kind = kind.unwrap_or(Table);
        Ok(Named { kind, name: self.name_with_types(kind)? })
    }

    fn holder(&mut self) -> Result<Named> {
        let kind = self.eat_one(&[("DATABASE", Database), ("SCHEMA", Schema)]);
        let kind = kind.ok_or_else(|| self.expected("DATABASE or SCHEMA"))?;
        self.named(kind)
    }

    fn grantee(&mut self) -> Result<Named> {
        self.refuse("a grant to ", &["SHARE", "APPLICATION"])?;
        let kind = self.eat_one(&[("ROLE", Role), ("DATABASE ROLE", DatabaseRole), ("USER", User)]).unwrap_or(Role);
        self.named(kind)
    }

    fn named(&mut self, kind: ObjectKind) -> Result<Named> {
        Ok(Named { kind, name: self.object_name(kind)? })
    }

    /// `None` if something else is shown.
    pub(super) fn shown_grants(&mut self) -> Result<Option<Statement>> {
        let shown = match () {
            () if self.eat("FUTURE GRANTS IN") => ShownGrants::FutureIn(self.holder()?),
            () if self.eat("FUTURE GRANTS TO") => ShownGrants::FutureTo(self.grantee()?),
            () if self.eat("GRANTS ON ACCOUNT") => ShownGrants::OnAccount,
            () if self.eat("GRANTS ON") => ShownGrants::On(self.securable()?),
            () if self.eat("GRANTS TO") => ShownGrants::To(self.grantee()?),
            () if self.eat("GRANTS OF") => ShownGrants::Of(self.grantee()?),
            () if self.eat("GRANTS") => ShownGrants::Own,
            () => return Ok(None),
        };
        Ok(Some(Statement::ShowGrants(shown, self.eat("LIMIT").then(|| self.row_count()).transpose()?)))
    }

    pub(super) fn secondary_roles(&mut self) -> Result<Statement> {
        Ok(Statement::UseSecondaryRoles(match () {
            () if self.eat("ALL") => SecondaryRoles::All,
            () if self.eat("NONE") => SecondaryRoles::Listed(Vec::new()),
            () => SecondaryRoles::Listed(self.separated(|parser| parser.object_name(Role))?),
        }))
    }
}
