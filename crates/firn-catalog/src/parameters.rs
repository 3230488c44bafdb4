//! The parameters that all sessions start with.

use firn_types::{Error, Options, Result, Setting};

use crate::{Catalog, Transaction};

impl Catalog {
    pub fn account_parameters(&self) -> Result<Options> {
        Ok(self.documents::<Setting>("SELECT setting FROM account_parameters", [])?.into_iter().collect())
    }
}

impl Transaction<'_> {
    pub fn set_account_parameter(&self, setting: &Setting) -> Result<()> {
        let json = serde_json::to_string(setting).map_err(Error::internal)?;
        self.execute("INSERT OR REPLACE INTO account_parameters VALUES (?, ?)", [&setting.name, &json])
    }

    pub fn unset_account_parameter(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM account_parameters WHERE name = ?", [name])
    }
}
