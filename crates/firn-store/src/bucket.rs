//! One bucket, and the way in to it. Keys count from its top.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use firn_types::Result;
use futures::{StreamExt, stream};
use object_store::list::PaginatedListOptions;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};

use crate::client::{Caller, Client, client};
use crate::keys::{path, unescape};
use crate::{Access, Address, Object, block_on, explain, retrying};

/// How many requests that carry no data are sent at once.
const SMALL_REQUESTS: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bucket(Arc<(Address, Access)>);

impl Bucket {
    /// The bucket that `address` is in. No request is made yet.
    pub fn new(address: &Address, access: Access) -> Result<Bucket> {
        access.check_suits(address)?;
        Ok(Bucket(Arc::new((address.at(""), access))))
    }

    pub fn address(&self, key: &str) -> Address {
        self.0.0.at(key)
    }

    /// The URL of its server, if one was given.
    pub fn endpoint(&self) -> Option<&str> {
        self.0.1.endpoint.as_deref()
    }

    /// Short-lived keys with which `reader` can read `folder` and nothing else, if the store can give such.
    pub fn vend(&self, folder: &str, reader: &str) -> io::Result<Option<crate::aws::Vended>> {
        let (address, access) = &*self.0;
        if address.provider == crate::Provider::S3 {
            crate::aws::vend(&address.at(folder), access, reader)
        } else {
            Ok(None)
        }
    }

    pub(crate) fn client(&self) -> io::Result<Arc<dyn Client>> {
        client(&self.0.0, &self.0.1, Caller::Firn)
    }

    /// What lies below `folder`, for futures that [`block_on`] runs.
    pub fn folder(&self, folder: &str) -> io::Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(PrefixStore::new(self.client()? as Arc<dyn ObjectStore>, path(folder)?)))
    }

    /// Like [`Bucket::folder`], for a runtime of the caller's.
    pub fn folder_for_queries(&self, folder: &str) -> io::Result<Arc<dyn ObjectStore>> {
        let objects: Arc<dyn ObjectStore> = client(&self.0.0, &self.0.1, Caller::Query)?;
        Ok(Arc::new(PrefixStore::new(objects, path(folder)?)))
    }

    /// The files whose keys start with `prefix`, a page at a time.
    pub fn list<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = io::Result<Vec<Object>>> + 'a {
        let mut next = Some(PaginatedListOptions::default());
        std::iter::from_fn(move || {
            let options = next.take()?;
            let page = self.client().and_then(|client| {
                let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
                block_on(retrying(|| client.list_paginated(prefix, options.clone()))).map_err(explain)
            });
            Some(page.map(|page| {
                next = page.page_token.map(|token| PaginatedListOptions { page_token: Some(token), ..options });
                page.result
                    .objects
                    .into_iter()
                    .map(|found| Object::of(self, unescape(&found.location), found))
                    .collect()
            }))
        })
    }

    /// A missing bucket is an error, and a missing file is not.
    pub fn find(&self, key: &str) -> io::Result<Option<Object>> {
        let (client, path) = (self.client()?, path(key)?);
        match block_on(retrying(|| client.head(&path))).map_err(explain) {
            Ok(found) => Ok(Some(Object::of(self, key.to_owned(), found))),
            Err(error) if !crate::failure::is_refusal(&error) => Err(error),
            // The reply to HEAD has no body to say what is missing or wrong. That to a listing does.
            Err(error) => match self.list(key).next().transpose() {
                Err(cause) if cause.kind() == error.kind() => Err(cause),
                _ if error.kind() == ErrorKind::NotFound => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// The store does the copying.
    pub fn copy(&self, from: &str, to: &str) -> io::Result<()> {
        let (client, from, to) = (self.client()?, path(from)?, path(to)?);
        block_on(retrying(|| client.copy(&from, &to))).map_err(explain)
    }

    /// Deletes each file, and says how it went. One that is gone already counts as deleted.
    pub fn delete(&self, keys: &[&str]) -> Vec<io::Result<()>> {
        let delete = async |key: &&str| {
            let (client, path) = (self.client()?, path(key)?);
            match retrying(|| client.delete(&path)).await {
                Err(object_store::Error::NotFound { .. }) => Ok(()),
                outcome => outcome.map_err(explain),
            }
        };
        match self.client() {
            Ok(_) => block_on(stream::iter(keys).map(delete).buffered(SMALL_REQUESTS).collect()),
            Err(error) => keys.iter().map(|_| Err(io::Error::new(error.kind(), error.to_string()))).collect(),
        }
    }
}
