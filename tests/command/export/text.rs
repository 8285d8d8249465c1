//! CSV and JSON Lines.

use gpuinst_results::record;
use gpuinst_results::trace::{Fact, Operands, Site, Subject, Values};

use crate::support::Desk;
use crate::traces::{Tracer, event, kernel, sample};

/// `N*` stands for N nulls.
fn with_nulls(text: &str) -> String {
    [29, 30, 31]
        .iter()
        .fold(text.into(), |text, &n| text.replace(&format!("{n}*"), &vec!["null"; n].join(",")))
}

#[test]
fn events_as_csv() {
    let head = "process,launch,event,block,block_x,block_y,block_z,warp,mask,lanes,callee,pc,opcode,file,line,\
        subject,space,kind,width,operand,is_generic,basic_block,register,is_after,instruction,details,addresses,\
        lane_values,copy_address,copy_bytes,copy_bytes_in_bounds,copy_barrier,copy_multicast,\
        tensor_element_bytes,tensor_is_im2col,tensor_sizes,tensor_strides,tensor_corner,tensor_tile,tensor_steps";
    let rows = r#"
node-41,3,0,23,3,2,1,3,5,2,,16,LDG.E,'=a.cu,12,access,global,load,4,0,false,,,,,,"[0xffffffffffffff00,null,0xffffffffffffff08,29*]",,,,,,,,,,,,,
node-41,5,0,0,0,0,0,0,2147483648,1,,112,STG.E,,,access,global,store,4,0,false,,,,,,"[31*,0x7f0000000010]",,,,,,,,,,,,,
node-41,3,1,6,2,1,0,1,6,2,"put(""a"", int)",32,ST.E.64,,,access,shared,store,8,1,true,,,,,,"[null,0xf8,0x110,29*]",,,,,,,,,,,,,
node-41,3,2,13,1,0,1,0,1,1,,48,UTMALDG.2D,,,access,global,load,0,0,false,,,,,,,,0x9000,64,36,1024,3,2,false,"[100,50]","[2,256]","[-2,47]","[8,4]","[1,1]"
node-41,3,3,0,0,0,0,2,4294967295,32,,64,MOV,,,block,,,,,,5,,,,,,,,,,,,,,,,,,
node-41,3,4,0,0,0,0,2,3,2,,80,IADD3,,,register,,,,,,,R4,true,"'@P0 IADD3 R4, R4, 0x1, RZ ;",,,"[0x0,0xdeadbeef,30*]",,,,,,,,,,,,
"#;
    assert_eq!(sample().printed("export results --format csv"), with_nulls(&format!("{head}{rows}")));
}

#[test]
fn events_as_json_lines() {
    let rows = r#"{"process":"node-41","launch":3,"event":0,"block":23,"block_x":3,"block_y":2,"block_z":1,"warp":3,"mask":5,"lanes":2,"pc":16,"opcode":"LDG.E","file":"=a.cu","line":12,"subject":"access","space":"global","kind":"load","width":4,"operand":0,"is_generic":false,"addresses":["0xffffffffffffff00",null,"0xffffffffffffff08",29*]}
{"process":"node-41","launch":3,"event":1,"block":6,"block_x":2,"block_y":1,"block_z":0,"warp":1,"mask":6,"lanes":2,"callee":"put(\"a\", int)","pc":32,"opcode":"ST.E.64","subject":"access","space":"shared","kind":"store","width":8,"operand":1,"is_generic":true,"addresses":[null,"0xf8","0x110",29*]}
{"process":"node-41","launch":3,"event":2,"block":13,"block_x":1,"block_y":0,"block_z":1,"warp":0,"mask":1,"lanes":1,"pc":48,"opcode":"UTMALDG.2D","subject":"access","space":"global","kind":"load","width":0,"operand":0,"is_generic":false,"copy_address":"0x9000","copy_bytes":64,"copy_bytes_in_bounds":36,"copy_barrier":1024,"copy_multicast":3,"tensor_element_bytes":2,"tensor_is_im2col":false,"tensor_sizes":[100,50],"tensor_strides":[2,256],"tensor_corner":[-2,47],"tensor_tile":[8,4],"tensor_steps":[1,1]}
{"process":"node-41","launch":3,"event":3,"block":0,"block_x":0,"block_y":0,"block_z":0,"warp":2,"mask":4294967295,"lanes":32,"pc":64,"opcode":"MOV","subject":"block","basic_block":5}
{"process":"node-41","launch":3,"event":4,"block":0,"block_x":0,"block_y":0,"block_z":0,"warp":2,"mask":3,"lanes":2,"pc":80,"opcode":"IADD3","subject":"register","register":"R4","is_after":true,"instruction":"@P0 IADD3 R4, R4, 0x1, RZ ;","lane_values":["0x0","0xdeadbeef",30*]}
"#;
    assert_eq!(sample().printed("export results --format jsonl --launches 3"), with_nulls(rows));
}

#[test]
fn a_subject_without_columns_of_its_own_keeps_its_fields() {
    let desk = Desk::new();
    let operands = record!(Operands { destination: Some("R2".into()), bytes: 4 });
    let sites = vec![
        Site::new(0, "LDS", Subject::Instruction(operands)),
        Site::new(0, "LDS", Subject::Fact(Fact::LocalWindow)),
    ];
    let mut tracer = Tracer::new(&desk, "node-41", &[kernel(0, "f()", "_Z1fv", sites)]);
    tracer.start(0, 0);
    tracer.events(0, [event(0, 0, 0, 1, Values::Each(&[0x40])), event(0, 0, 1, 0, Values::None)]);
    tracer.end(0, 2);
    tracer.close();
    let printed = desk.printed("export results --format jsonl");
    let ends: Vec<&str> = printed.lines().map(|row| row.split_once(r#""LDS","#).unwrap().1).collect();
    let instruction = r#""subject":"instruction","details":"{\"bytes\":4,\"destination\":\"R2\"}","lane_values":["0x40",31*]}"#;
    assert_eq!(ends, [&with_nulls(instruction), r#""subject":"fact","details":"\"local_window\""}"#]);
}

#[test]
fn launches_and_uploads() {
    let desk = sample();
    let launches = "process,launch,kernel,mangled,device,architecture,context,stream,grid_x,grid_y,grid_z,\
        threads_x,threads_y,threads_z,registers,shared_bytes,events,dropped,problem\n\
        node-41,5,fill(int*),_Z4fillPi,1,90,2,7,4,3,2,64,2,1,16,1024,1,0,\n\
        node-41,3,\"scale(float*, int)\",_Z5scalePfi,1,90,2,7,4,3,2,64,2,1,16,1024,5,0,\n";
    assert_eq!(desk.printed("export results --format csv --table launches"), launches);
    let upload = r#"{"process":"node-41","upload":0,"address":"0x7f0000000000","bytes":4096}"#;
    assert_eq!(desk.printed("export results --format jsonl --table uploads"), format!("{upload}\n"));
}
