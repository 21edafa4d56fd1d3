//! Turns `local://DIR` into a private listener of the embedded cluster.

use std::path::Path;

use ytferry_engine::{Error, Fault, Result};
use ytferry_operations::LocalCluster;

pub fn connect(directory: &Path) -> Result<LocalCluster> {
    let endpoint = ytferry_embedded::connect(directory).map_err(|error| Error::from_cause(Fault::Final, &error))?;
    Ok(LocalCluster { url: endpoint.url, token: endpoint.token })
}

pub fn disconnect() {
    ytferry_embedded::disconnect_all();
}
