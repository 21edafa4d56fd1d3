//! What a transform's plan means for one schema, and the assembly of its output from what it returns.

use std::collections::HashMap;

use ytferry_model::batch::{Batch, Cell, Column, Fault, Plan, Strings, wire};
use ytferry_model::schema::{self, Schema};
use ytferry_model::yson::ShapeError;
use ytferry_model::{BString, ByteSlice};

/// Where an output column's cells come from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Input(usize),
    Written(usize),
}

/// What happens to an undeclared column.
#[derive(Clone)]
struct Edit {
    /// `None` drops it.
    name: Option<BString>,
    /// Which of the written columns replaces its value.
    written: Option<usize>,
}

pub(super) struct Layout {
    pub output: Schema,
    /// The undeclared columns that the plan counts on. Only the rows can show that one is misspelled.
    pub undeclared: Vec<String>,
    /// A position in the input schema, or else the name to look for among the other columns.
    reads: Vec<Result<usize, String>>,
    origins: Vec<Origin>,
    edits: HashMap<BString, Edit>,
    keeps_unedited: bool,
    /// New names that an undeclared column may already have, each with the old name if that is undeclared too.
    contested: Vec<(BString, Option<BString>)>,
}

type Columns = Vec<(schema::Column, Origin)>;

fn position(columns: &Columns, name: &str) -> Option<usize> {
    columns.iter().position(|(column, _)| column.name == name)
}

impl Layout {
    pub fn new(input: &Schema, plan: &Plan) -> Result<Self, ShapeError> {
        let mut layout = Self {
            output: input.clone(),
            undeclared: Vec::new(),
            reads: plan.reads.iter().map(|name| input.position(name).ok_or_else(|| name.clone())).collect(),
            origins: Vec::new(),
            edits: HashMap::new(),
            keeps_unedited: true,
            contested: Vec::new(),
        };
        let is_new = |name: &&String| {
            let is_written = plan.writes.iter().any(|(written, _)| written == *name);
            !plan.reads.contains(name) && (is_written || plan.renames.iter().any(|(_, new)| new == *name))
        };
        let edited =
            plan.drops.iter().chain(plan.renames.iter().map(|(old, _)| old)).chain(plan.selects.iter().flatten());
        for name in plan.reads.iter().chain(edited.filter(|name| !is_new(name))) {
            match input.position(name) {
                None if input.strict => return Err(input.unknown_column(name)),
                None if !layout.undeclared.contains(name) => layout.undeclared.push(name.clone()),
                _ => {}
            }
        }
        let mut columns: Columns = input.columns.iter().cloned().zip((0..).map(Origin::Input)).collect();
        layout.write(&mut columns, plan)?;
        for name in &plan.drops {
            match position(&columns, name) {
                Some(index) => drop(columns.remove(index)),
                None => layout.edit(name).name = None,
            }
        }
        layout.rename(&mut columns, &plan.renames)?;
        if let Some(names) = &plan.selects {
            columns = layout.select(columns, names, input)?;
        }
        (layout.output.columns, layout.origins) = columns.into_iter().unzip();
        layout.keep_what_still_holds(input, plan);
        layout.output.validate()?;
        Ok(layout)
    }

    fn edit(&mut self, name: &str) -> &mut Edit {
        self.edits.entry(name.into()).or_insert_with(|| Edit { name: Some(name.into()), written: None })
    }

    fn write(&mut self, columns: &mut Columns, plan: &Plan) -> Result<(), ShapeError> {
        for (index, (name, ty)) in plan.writes.iter().enumerate() {
            if plan.writes[..index].iter().any(|(earlier, _)| earlier == name) {
                return Err(ShapeError::new(format!("the column `{name}` is named twice")));
            }
            match position(columns, name) {
                Some(at) => (columns[at].0.ty, columns[at].1) = (ty.clone(), Origin::Written(index)),
                None if plan.reads.contains(name) => self.edit(name).written = Some(index),
                None => {
                    self.edit(name).name = None;
                    columns.push((schema::Column::new(name.as_str(), ty.clone()), Origin::Written(index)));
                }
            }
        }
        Ok(())
    }

    /// All at once, so that two columns can swap names.
    fn rename(&mut self, columns: &mut Columns, renames: &[(String, String)]) -> Result<(), ShapeError> {
        let positions: Vec<_> = renames.iter().map(|(old, _)| position(columns, old)).collect();
        for ((old, new), at) in renames.iter().zip(&positions) {
            match at {
                Some(at) => columns[*at].0.name = new.as_str().into(),
                None if self.output.strict => return Err(self.output.unknown_column(old)),
                None => self.edit(old).name = Some(new.as_str().into()),
            }
        }
        for (index, ((old, new), at)) in renames.iter().zip(positions).enumerate() {
            if renames[..index].iter().any(|(_, taken)| taken == new)
                || at.is_none() && position(columns, new).is_some()
            {
                return Err(ShapeError::new(format!("there would be two columns named `{new}`")));
            }
            let stays =
                self.edits.get(new.as_bytes()).is_none_or(|edit| edit.name.as_ref().is_some_and(|to| to == new));
            if stays && old != new {
                self.contested.push((new.as_str().into(), at.is_none().then(|| old.as_str().into())));
            }
        }
        Ok(())
    }

    fn select(&mut self, columns: Columns, names: &[String], input: &Schema) -> Result<Columns, ShapeError> {
        let (declared, undeclared): (Vec<_>, Vec<_>) =
            names.iter().partition(|name| position(&columns, name).is_some());
        if let Some(name) = undeclared.first().filter(|_| input.strict) {
            return Err(ShapeError::new(format!("the selected column `{name}` is dropped or renamed")));
        }
        for name in &undeclared {
            self.edit(name);
        }
        for edit in self.edits.values_mut() {
            edit.name.take_if(|name| !undeclared.iter().any(|selected| name == selected.as_str()));
        }
        self.keeps_unedited = false;
        self.output.strict = undeclared.is_empty();
        Ok(declared.iter().filter_map(|name| position(&columns, name)).map(|at| columns[at].clone()).collect())
    }

    /// The sort order, the uniqueness of keys and the expressions of computed columns are claims about the rows.
    fn keep_what_still_holds(&mut self, input: &Schema, plan: &Plan) {
        let keys = input.key_columns().len();
        let leading =
            self.origins.iter().zip(0..keys).take_while(|(origin, key)| **origin == Origin::Input(*key)).count();
        self.output.unique_keys &= leading == keys && !plan.multiplies;
        self.output.columns.iter_mut().skip(leading).for_each(|column| column.sort_order = None);

        let is_intact = |index: usize| {
            let mut outputs = self.origins.iter().zip(&self.output.columns);
            outputs.any(|(origin, column)| *origin == Origin::Input(index) && column.name == input.columns[index].name)
        };
        let computed = input.columns.iter().any(schema::Column::is_computed);
        let changed: Vec<_> = (0..input.columns.len()).filter(|&index| computed && !is_intact(index)).collect();
        for (column, origin) in self.output.columns.iter_mut().zip(&self.origins) {
            let expression = column.extra.get("expression").and_then(|node| node.as_bytes()).unwrap_or_default();
            let is_stale = changed.iter().any(|&index| expression.contains_str(&input.columns[index].name));
            if is_stale || matches!(origin, Origin::Written(_)) || column.sort_order.is_none() {
                column.extra.remove("expression");
            }
            if matches!(origin, Origin::Written(_)) {
                column.extra.remove("aggregate");
            }
        }
    }

    /// The only cells that the transform is given.
    pub fn read(&self, batch: &Batch) -> Vec<Column> {
        let take_undeclared = |name: &str| {
            let maps = batch.other.iter().flat_map(Strings::iter);
            Column::of_nodes(maps.map(|map| find(map, name.as_bytes()).unwrap_or(Cell::Null)))
        };
        let read = |read: &Result<usize, String>| match read {
            Ok(index) => batch.columns[*index].clone(),
            Err(name) => take_undeclared(name),
        };
        self.reads.iter().map(read).collect()
    }

    /// The rows in which a rename would overwrite another column.
    pub fn collisions(&self, batch: &Batch) -> Vec<Fault> {
        let mut faults = Vec::new();
        for (new, old) in &self.contested {
            for (row, map) in batch.other.iter().flat_map(Strings::iter).enumerate() {
                if find(map, new).is_some() && old.as_ref().is_none_or(|old| find(map, old).is_some()) {
                    faults.push(Fault::data("the row already has a column of this name").in_column(new).in_row(row));
                }
            }
        }
        faults
    }

    /// `input` and `written` have the same rows.
    pub fn assemble(&self, input: Batch, written: Vec<Column>, labels: Option<Strings>) -> Batch {
        let other = match input.other {
            _ if self.output.strict => None,
            Some(maps) if !self.edits.is_empty() => Some(self.edit_maps(&maps, &written)),
            untouched => untouched,
        };
        let [mut kept, mut written] = [input.columns, written].map(|all| all.into_iter().map(Some).collect::<Vec<_>>());
        let columns = self.origins.iter().filter_map(|origin| match *origin {
            Origin::Input(index) => kept[index].take(),
            Origin::Written(index) => written[index].take(),
        });
        Batch { rows: input.rows, columns: columns.collect(), other, changes: None, labels: labels.or(input.labels) }
    }

    fn edit_maps(&self, maps: &Strings, written: &[Column]) -> Strings {
        let mut edits: Vec<_> = self.edits.iter().collect();
        edits.sort_by_key(|(name, _)| *name);
        let mut edited = Strings::default();
        let mut is_present = vec![false; edits.len()];
        for (row, map) in maps.iter().enumerate() {
            edited.data.push(b'{');
            for (name, value) in wire::pairs(map).into_iter().flatten() {
                match edits.iter().position(|(edited, _)| *edited == name) {
                    Some(index) => {
                        is_present[index] = true;
                        if let Edit { name: Some(name), written: replacement } = edits[index].1 {
                            wire::write_pair(
                                &mut edited.data,
                                name,
                                replacement.map_or(value, |at| written[at].get(row)),
                            );
                        }
                    }
                    None if self.keeps_unedited => wire::write_pair(&mut edited.data, name, value),
                    None => {}
                }
            }
            // An absent cell reaches the transform as a null, and stays absent unless it is given a value.
            for ((_, edit), is_present) in edits.iter().zip(&mut is_present) {
                if let (false, Edit { name: Some(name), written: Some(at) }) = (std::mem::take(is_present), edit)
                    && !written[*at].is_null(row)
                {
                    wire::write_pair(&mut edited.data, name, written[*at].get(row));
                }
            }
            edited.data.push(b'}');
            edited.end_string();
        }
        edited
    }
}

/// An undeclared column's cell in one row.
pub(super) fn find<'a>(map: &'a [u8], name: &[u8]) -> Option<Cell<'a>> {
    wire::pairs(map)?.find(|(key, _)| *key == name).map(|(_, value)| value)
}
