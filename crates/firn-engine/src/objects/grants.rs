//! The grants that an object starts with, and those that fall with another.

use firn_catalog::{Grant, Kind, Object, ROOT, Transaction};
use firn_types::{Error, Result};
use uuid::Uuid;

use crate::state::privileges::{OWNERSHIP, class_of};

/// Stores a new object, with the grants of `model` if there is one, or else with the future grants for its kind.
pub(crate) fn insert(catalog: &Transaction, object: &Object, model: Option<&Object>) -> Result<()> {
    let mut object = object.clone();
    let mut grants = match model {
        Some(model) => catalog.grants_on(model.id)?,
        None if object.temporary => Vec::new(),
        None => future_grants(catalog, &object)?,
    };
    if let Some(place) = grants.iter().position(|grant| grant.privilege == OWNERSHIP) {
        object.owner = grants.remove(place).grantee;
    }
    catalog.update(&object)?;
    grants.into_iter().try_for_each(|grant| {
        // One that was made with a grant option still hangs on that.
        let is_passed_on = model.is_some_and(|model| model.owner != grant.grantor);
        let grantor = if is_passed_on { grant.grantor } else { object.owner };
        catalog.grant(&Grant {
            object: object.id,
            future: String::new(),
            grantor,
            created_on: object.created_on,
            ..grant
        })
    })
}

/// Stores an object inside a clone. It has the grants of its `original`, if that is given, but for those to database
/// roles, which are not cloned.
pub(crate) fn insert_clone(catalog: &Transaction, object: &Object, original: Option<&Object>) -> Result<()> {
    catalog.insert(object)?;
    let Some(original) = original else { return Ok(()) };
    for grant in [catalog.grants_on(original.id)?, catalog.future_grants(original.id)?].concat() {
        if catalog.get(grant.grantee)?.is_some_and(|grantee| grantee.kind() != Kind::DatabaseRole) {
            catalog.grant(&Grant { object: object.id, created_on: object.created_on, ..grant })?;
        }
    }
    Ok(())
}

/// As in Snowflake, a schema's for a kind of object hide its database's for that kind.
fn future_grants(catalog: &Transaction, object: &Object) -> Result<Vec<Grant>> {
    let (class, mut holder) = (class_of(object).to_string(), catalog.get(object.parent)?);
    while let Some(Object { id, parent, .. }) = holder {
        let mut grants = catalog.future_grants(id)?;
        grants.retain(|grant| grant.future == class);
        if !grants.is_empty() {
            return Ok(grants);
        }
        holder = catalog.get(parent)?;
    }
    Ok(Vec::new())
}

/// For an object that is about to have `parent`. The roles of a database that it leaves lose what they held on it.
pub(crate) fn before_move(catalog: &Transaction, object: &Object, parent: Uuid) -> Result<()> {
    if object.parent == parent {
        return Ok(());
    }
    let above = catalog.get(parent)?.map_or(ROOT, |holder| holder.parent);
    let is_left = |role: Uuid| -> Result<bool> {
        let role = catalog.get(role)?.filter(|role| role.kind() == Kind::DatabaseRole);
        Ok(role.is_some_and(|role| ![parent, above].contains(&role.parent)))
    };
    for moved in catalog.children(object.id)?.iter().chain([object]) {
        if is_left(moved.owner)? {
            return Err(Error::unsupported("moving what a database role owns to another database"));
        }
        for grant in [catalog.grants_on(moved.id)?, catalog.future_grants(moved.id)?].concat() {
            if is_left(grant.grantee)? {
                catalog.revoke(&grant)?;
            }
        }
    }
    Ok(())
}

/// Of the grants of one privilege on one object, those to which no chain of grant options leads from its owner.
pub(crate) fn abandoned(mut grants: Vec<Grant>, owner: Uuid) -> Vec<Grant> {
    let mut grantors = vec![owner, ROOT];
    while let Some(grantor) = grantors.pop() {
        let sound = grants.extract_if(.., |grant| grant.grantor == grantor);
        grantors.extend(sound.filter(|grant| grant.has_option).map(|grant| grant.grantee));
    }
    grants
}
