use ytferry_model::schema::cell::{Respeller, Spelling};
use ytferry_model::schema::{Primitive, Schema, Type};
use ytferry_model::yson;

fn ty(text: &str) -> Type {
    Type::from_node(&yson::parse(text).unwrap()).unwrap()
}

fn schema(text: &str) -> Result<Schema, String> {
    Schema::from_node(&yson::parse(text).unwrap()).map_err(|error| error.to_string())
}

const EVERY_COMPOSITE: &str = "{type_name=struct; members=[
    {name=nested; type={type_name=optional; item={type_name=optional; item=int8}}};
    {name=choice; type={type_name=variant; members=[{name=n; type=int64}; {name=s; type=utf8}]}};
    {name=pair; type={type_name=tuple; elements=[{type=yson}; {type={type_name=decimal; precision=5; scale=4}}]}};
    {name=counts; type={type_name=dict; key=utf8; value={type_name=list; item=uint8}}};
    {name=either; type={type_name=tagged; tag=t; item={type_name=variant; elements=[{type=null}; {type=bool}]}}};
    {name=last; type={type_name=optional; item=date}}]}";

#[test]
fn every_type_round_trips() {
    for ty in Primitive::ALL.iter().map(|&primitive| primitive.into()).chain([ty(EVERY_COMPOSITE)]) {
        assert_eq!(Type::from_node(&ty.to_node()), Ok(ty));
    }
}

#[test]
fn legacy_types_are_optional_unless_required() {
    let parsed = schema("[{name=a; type=boolean}; {name=b; type=int8; required=%true; group=g}; {name=c; type=void}]");
    let parsed = parsed.unwrap();
    let types: Vec<_> = parsed.columns.iter().map(|column| column.ty.to_string()).collect();
    assert_eq!(types, ["optional<bool>", "int8", "void"]);
    assert_eq!(Schema::from_node(&parsed.to_node()), Ok(parsed));
}

#[test]
fn bad_schemas_name_their_cause() {
    for (text, cause) in [
        ("[{name=a; type=any; required=%true}]", "cannot be required"),
        ("[{name=a; type=int46}]", "did you mean `int64`"),
        ("[{name=a; type=int8}; {name=a; type=int8}]", "occurs twice"),
        ("[{name=a; type=int8}; {name=b; type=int8; sort_order=ascending}]", "must come before"),
        ("<unique_keys=%true>[{name=a; type=int8}]", "needs a column"),
        ("[{name=a; type=string; type_v3=int8}]", "contradicts"),
        ("[{name=a; type_v3={type_name=decimal; precision=3; scale=4}}]", "scale"),
    ] {
        let error = schema(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_projection_stays_sorted_by_the_keys_that_lead() {
    let key = |name| format!("{{name={name}; type=int64; sort_order=ascending}};");
    let full = schema(&format!("<unique_keys=%true>[{}{}{}]", key("a"), key("b"), key("c"))).unwrap();
    let cut = full.project(|column| column.name != "b");
    assert_eq!((cut.columns.len(), cut.key_columns().len(), cut.unique_keys), (2, 1, false));
    assert_eq!(full.project(|_| true), full);
}

fn respell(ty: &Type, text: &str, from: Option<Spelling>, to: Spelling) -> Result<yson::Node, String> {
    let mut out = Vec::new();
    let respeller = Respeller { from, to, convert_numbers: false };
    respeller.value(ty, text.as_bytes(), &mut out).map_err(|error| error.to_string())?;
    Ok(yson::parse(out).unwrap())
}

#[test]
fn composites_change_spelling_both_ways() {
    let all_named = Spelling { named_structs: true, named_dicts: true };
    let named =
        r#"{choice=[s;x]; nested=[#]; pair=[<a=1>{};"\x80\x00\x7a\xb7"]; counts={k=[1u]}; either=[1;%true]; last=#}"#;
    let positional = r#"[[#]; [1;x]; [<a=1>{};"\x80\x00\x7a\xb7"]; [[k;[1u]]]; [1;%true]; #]"#;
    let ty = ty(EVERY_COMPOSITE);
    assert_eq!(respell(&ty, named, None, Spelling::POSITIONAL).unwrap(), yson::parse(positional).unwrap());
    assert_eq!(respell(&ty, positional, None, all_named).unwrap(), yson::parse(named).unwrap());
    assert!(respell(&ty, named, Some(Spelling::POSITIONAL), all_named).is_err());
    let too_large = respell(&ty, &positional.replace("1u", "256u"), None, all_named);
    assert_eq!(too_large.unwrap_err(), "in `counts/0`: the number is out of range for uint8");
}

#[test]
fn widening_never_changes_a_values_meaning() {
    assert!(ty("int8").widens_to(&ty("{type_name=optional; item=int64}")));
    assert!(ty(EVERY_COMPOSITE).widens_to(&ty(&EVERY_COMPOSITE.replace("utf8", "string"))));
    assert!(!ty(EVERY_COMPOSITE).widens_to(&ty(&EVERY_COMPOSITE.replace("name=choice", "name=other"))));
    assert!(!ty("date").widens_to(&ty("datetime")));
    assert!(!ty("{type_name=optional; item=int8}").widens_to(&ty("int8")));
}
