//! The connections that are in use, so that the volumes of one bucket or server share one.

use std::{
    collections::HashMap,
    env,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    sync::{Arc, LazyLock, Mutex, Weak},
};

use url::Url;

use super::{RemoteOptions, address::Address, connection::Connection, options::ConnectionOptions};
use crate::{Result, sync::lock};

/// All that goes into a client, so that no volume reads with the credentials or settings of another.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    store: Url,
    options: ConnectionOptions,
    /// A hash of the variables, which name credentials, endpoints and proxies.
    environment: u64,
}

/// A connection closes with its last volume.
static POOL: LazyLock<Mutex<HashMap<Key, Weak<Connection>>>> = LazyLock::new(Mutex::default);

pub(super) fn connection(address: &Address, options: &RemoteOptions) -> Result<Arc<Connection>> {
    let variables = Vec::from_iter(env::vars_os());
    let key = Key {
        store: address.store(),
        options: options.connection.clone(),
        environment: BuildHasherDefault::<DefaultHasher>::new().hash_one(variables),
    };
    let mut pool = lock(&POOL);
    if let Some(connection) = pool.get(&key).and_then(Weak::upgrade) {
        return Ok(connection);
    }
    let connection = Arc::new(Connection::open(address, &options.connection)?);
    pool.retain(|_, connection| connection.strong_count() > 0);
    pool.insert(key, Arc::downgrade(&connection));
    Ok(connection)
}
