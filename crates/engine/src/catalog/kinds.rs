//! Turns stored records into definitions, for a kind that is known only by its name.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::stored::{Image, decode, keys_of, unreadable};
use super::{Catalog, Definition, Table};
use crate::engine::{Engine, StartError};
use crate::keyring::{KeyError, Sealed, is_sealed};

type Outcome = Result<(), StartError>;

/// One kind of definition.
pub(crate) struct Kind {
    pub(super) name: &'static str,
    /// Moves the kind's records from the image to its table, so that a start never holds both, and tells nobody.
    pub(super) load: fn(&Catalog, &mut Image) -> Outcome,
    pub(super) announce: fn(&Arc<Engine>),
    /// Publishes one change, given its key and its stored value.
    pub(super) apply: fn(&Arc<Engine>, &str, Option<&[u8]>) -> Outcome,
    /// Publishes every difference from the image.
    pub(super) align: fn(&Arc<Engine>, &Image) -> Outcome,
}

impl Kind {
    pub fn of<T: Definition>() -> Self {
        Self {
            name: T::KIND,
            load: |catalog, image| {
                let records = image.extract_if(keys_of(T::KIND), |_, _| true);
                catalog.read::<T>(records).map(|table| catalog.set_table(table))
            },
            announce: Engine::announce::<T>,
            apply: apply::<T>,
            align: align::<T>,
        }
    }
}

fn apply<T: Definition>(engine: &Arc<Engine>, key: &str, value: Option<&[u8]>) -> Outcome {
    let new = value.map(|value| engine.catalog.decode::<T>(key, value)).transpose()?;
    if let Some(error) = new.as_ref().and_then(lock_of) {
        tracing::error!("{key} is locked on this node. {error}");
    }
    engine.catalog.publish(engine, key[T::KIND.len() + 1..].into(), new.map(Arc::new));
    Ok(())
}

pub(super) fn align<T: Definition>(engine: &Arc<Engine>, image: &Image) -> Outcome {
    let (catalog, stored) = (&engine.catalog, engine.catalog.read::<T>(image.range(keys_of(T::KIND)))?);
    for gone in catalog.list::<T>("").into_iter().filter(|current| !stored.contains_key(current.name())) {
        catalog.publish::<T>(engine, gone.name().into(), None);
    }
    let form = |definition: &T| (serde_json::to_value(definition).ok(), lock_of(definition));
    for (name, stored) in stored {
        if catalog.get::<T>(&name).is_none_or(|current| form(&current) != form(&stored)) {
            catalog.publish(engine, name, Some(stored));
        }
    }
    Ok(())
}

fn lock_of(definition: &impl Definition) -> Option<KeyError> {
    definition.sealing()?.0.locked.clone()
}

impl Catalog {
    fn read<T: Definition>(
        &self,
        records: impl Iterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
    ) -> Result<Table<T>, StartError> {
        let (mut table, mut locked) = (Table::<T>::new(), BTreeMap::<_, usize>::new());
        for (key, value) in records {
            let definition: T = self.decode(key.as_ref(), value.as_ref())?;
            if let Some(error) = lock_of(&definition) {
                *locked.entry(error.to_string()).or_default() += 1;
            }
            table.insert(definition.name().to_owned(), Arc::new(definition));
        }
        for (reason, count) in locked {
            tracing::error!("{count} {}(s) are kept, but locked. {reason}", T::KIND);
        }
        Ok(table)
    }

    /// The definition, or its stand-in if the key that sealed it, or the one that it names, cannot be used.
    fn decode<T: Definition>(&self, key: &str, value: &[u8]) -> Result<T, StartError> {
        if !is_sealed(value) {
            return decode(key, value);
        }
        let sealed = Sealed::read(value).map_err(|error| unreadable(key, error))?;
        let stand_in: T = decode(key, sealed.label())?;
        let named =
            stand_in.sealing().and_then(|(protection, _)| protection.key.as_deref()).map(|name| self.keyring.key(name));
        match named.transpose().and_then(|_| self.keyring.open_sealed(&sealed)) {
            Ok((clear, _)) => decode(key, &clear),
            Err(error) => Ok(stand_in.locked(error)),
        }
    }
}
