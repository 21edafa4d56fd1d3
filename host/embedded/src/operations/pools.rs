//! Whether a pool takes an operation.

use ytferry_model::map;
use ytferry_model::yson::{Map, Node};

use crate::error::{Result, error};
use crate::fields::Fields;
use crate::master::{Master, Permission};

const DEFAULT_REQUIRED_SLOTS: i64 = 1000;

pub(super) fn admit(master: &Master, user: &str, kind: &str, spec: &Map) -> Result<()> {
    let pool_name = spec.optional("pool")?.unwrap_or_else(|| user.to_owned());
    for tree_name in spec.optional("pool_trees")?.unwrap_or_else(|| vec!["default".to_owned()]) {
        let tree = master.find(&["sys", "pool_trees", &tree_name]);
        let tree = tree.ok_or_else(|| error!("Pool tree {tree_name:?} not found"))?;
        // A pool that does not exist is made on the fly, with no limits.
        let pool = master.find_pool(tree, &pool_name);
        master.require(user, pool.unwrap_or(tree), Permission::Use)?;

        let config = master.state(tree, None).attributes.section("config")?;
        if kind != "remote_copy" || !config.flag("fail_remote_copy_on_missing_resource_limits")? {
            continue;
        }
        let required = config.section("required_resource_limits_for_remote_copy")?.optional("user_slots")?;
        let required = required.unwrap_or(DEFAULT_REQUIRED_SLOTS);
        let slots = |id| master.attribute(id, None, b"resource_limits")?.get("user_slots").and_then(Node::as_i64);
        let pools = pool.into_iter().flat_map(|pool| master.lineage(pool)).take_while(|&id| id != tree);
        if pools.filter_map(slots).all(|slots| slots > required) {
            return Err(error!(
                "Operations of type {kind:?} must have small enough specified resource limits in some of ancestor pools"
            )
            .with("pool", pool_name)
            .with("required_resource_limits", map! { "user_slots" => required })
            .with("tree_id", tree_name));
        }
    }
    Ok(())
}
