//! A table's schema matched with the root of its wire schema.

use ytferry_rows::Selection;
use ytferry_sdk::{Fault, Result, Schema};

use crate::layout::Layout;
use crate::scalars::Scalar;
use crate::schema::{OTHER_COLUMNS, SPARSE_COLUMNS, Wire, WireType};

/// A column on the wire.
pub(crate) struct Field {
    /// Its place in the plan's selection.
    pub index: usize,
    /// Its place in the table's schema.
    pub column: Option<usize>,
    /// A byte before the value says whether there is one.
    pub is_optional: bool,
    pub layout: Layout,
    pub scalar: Option<Scalar>,
}

/// A child of the root, or a run of plain columns.
pub(crate) enum Step {
    Dense(Vec<Field>),
    Sparse(Vec<Field>),
    Other,
    KeySwitch,
    /// `$row_index` or `$range_index`, with the number of tags that it has.
    Index {
        of_row: bool,
        tags: u8,
    },
    RemainingBytes,
}

pub(crate) struct Plan {
    pub steps: Vec<Step>,
    /// Every column that the wire schema names.
    pub selection: Selection,
    /// The declared columns that it does not name.
    pub unnamed: Vec<usize>,
}

fn columns_in(child: &Wire) -> &[Wire] {
    match str::from_utf8(&child.name).unwrap_or_default() {
        SPARSE_COLUMNS => &child.children,
        OTHER_COLUMNS | "$key_switch" | "$row_index" | "$range_index" | "$remaining_row_bytes" => &[],
        _ => std::slice::from_ref(child),
    }
}

impl Plan {
    pub(crate) fn new(root: &Wire, schema: &Schema) -> Result<Self> {
        if root.ty != WireType::Tuple {
            return Err(Fault::options("the root of a Skiff schema must be a tuple"));
        }
        let names: Vec<_> = root.children.iter().flat_map(columns_in).map(|wire| wire.name.to_vec()).collect();
        let special = root.children.iter().filter(|child| columns_in(child) != std::slice::from_ref(*child));
        let mut seen = std::collections::HashSet::new();
        let mut all_names = names.iter().map(Vec::as_slice).chain(special.map(|child| child.name.as_slice()));
        if let Some(name) = all_names.find(|name| name.is_empty() || !seen.insert(*name)) {
            return Err(Fault::options("its name in the Skiff schema is empty or repeated").in_column(name));
        }
        let unnamed =
            (0..schema.columns.len()).filter(|&at| !seen.contains(schema.columns[at].name.as_slice())).collect();
        let selection = Selection::new(schema, names);

        let mut indexes = 0..;
        let mut field = |wire: &Wire, is_sparse: bool| -> Result<Field> {
            let index = indexes.next().unwrap_or_default();
            let column = selection.declared[index];
            let ty = column.map_or_else(|| wire.to_type(), |at| schema.columns[at].ty.clone());
            let layout = if is_sparse { Layout::of_sparse_column(&ty, wire) } else { Layout::of_column(&ty, wire) };
            let (is_optional, layout) = match layout.map_err(|fault| fault.in_column(&wire.name))? {
                Layout::Optional { item, wrapped: false } => (true, *item),
                layout => (false, layout),
            };
            Ok(Field { index, column, is_optional, scalar: column.and_then(|at| Scalar::new(at, &layout)), layout })
        };
        let mut steps = Vec::new();
        for (position, child) in root.children.iter().enumerate() {
            let later = &root.children[position + 1..];
            let index_types = || child.children.iter().map(|it| it.ty).collect::<Vec<_>>();
            let needs = |holds: bool, what: &str| {
                if holds { Ok(()) } else { Err(Fault::options(format!("{} must be {what}", child.name))) }
            };
            let step = match str::from_utf8(&child.name).unwrap_or_default() {
                OTHER_COLUMNS => {
                    needs(child.ty == WireType::Yson32 && later.is_empty(), "a yson32, and last")?;
                    Step::Other
                }
                SPARSE_COLUMNS => {
                    let is_last = later.iter().all(|next| next.name == OTHER_COLUMNS);
                    needs(
                        child.ty == WireType::Repeated(2) && is_last,
                        "a repeated_variant16, after the dense columns",
                    )?;
                    Step::Sparse(child.children.iter().map(|wire| field(wire, true)).collect::<Result<_>>()?)
                }
                "$key_switch" => needs(child.ty == WireType::Boolean, "a boolean").map(|()| Step::KeySwitch)?,
                "$remaining_row_bytes" => {
                    needs(child.ty == WireType::Int(4), "an int32").map(|()| Step::RemainingBytes)?
                }
                name @ ("$row_index" | "$range_index") => {
                    use WireType::{Int, Nothing};
                    let is_index = matches!(index_types()[..], [Nothing, Int(8)] | [Nothing, Int(8), Nothing]);
                    needs(child.ty == WireType::Variant(1) && is_index, "a variant8 of nothing and int64")?;
                    Step::Index { of_row: name == "$row_index", tags: child.children.len() as u8 }
                }
                _ => Step::Dense(vec![field(child, false)?]),
            };
            match (steps.last_mut(), step) {
                (Some(Step::Dense(run)), Step::Dense(next)) => run.extend(next),
                (_, step) => steps.push(step),
            }
        }
        Ok(Self { steps, selection, unnamed })
    }

    pub(crate) fn has_other(&self) -> bool {
        matches!(self.steps.last(), Some(Step::Other))
    }
}
