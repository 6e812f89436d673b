/* Every number that the recorder needs about a Ruby build, and where in its debug information each is found.
 * FIELD(name, what, need, sources): `sources` are alternatives between bars, and the first that exists
 * counts. An optional field is one that only some versions have. */
// clang-format off
#define RT_LAYOUT_FIELDS(FIELD) \
    /* Before 3.0 there are no Ractors, and the VM plays the part of the only one. */ \
    FIELD(vm_main_thread, OFFSET, REQUIRED, "rb_vm_struct.ractor.main_thread|rb_vm_struct.main_thread") \
    FIELD(vm_ractors, OFFSET, OPTIONAL, "rb_vm_struct.ractor.set") \
    FIELD(ractor_node, OFFSET, OPTIONAL, "rb_ractor_struct.vmlr_node") \
    FIELD(ractor_threads, OFFSET, REQUIRED, "rb_ractor_struct.threads.set|rb_vm_struct.living_threads") \
    FIELD(ractor_thread_count, OFFSET, REQUIRED, "rb_ractor_struct.threads.cnt|rb_vm_struct.living_thread_num") \
    FIELD(ractor_gvl_owner, OFFSET, REQUIRED, \
          "rb_ractor_struct.threads.sched.running|rb_ractor_struct.threads.gvl.owner|rb_vm_struct.gvl.owner") \
    FIELD(ractor_gvl_waiters, OFFSET, REQUIRED, \
          "rb_ractor_struct.threads.sched.readyq|rb_ractor_struct.threads.gvl.waitq|rb_vm_struct.gvl.waitq") \
    \
    FIELD(thread_node, OFFSET, REQUIRED, "rb_thread_struct.lt_node|rb_thread_struct.vmlt_node") \
    FIELD(thread_vm, OFFSET, REQUIRED, "rb_thread_struct.vm") \
    FIELD(thread_ractor, OFFSET, REQUIRED, "rb_thread_struct.ractor|rb_thread_struct.vm") \
    FIELD(thread_context, OFFSET, REQUIRED, "rb_thread_struct.ec") \
    FIELD(thread_status, BIT, REQUIRED, "rb_thread_struct.status") \
    FIELD(thread_blocking_region, OFFSET, REQUIRED, "rb_thread_struct.blocking_region_buffer") \
    FIELD(thread_group, OFFSET, REQUIRED, "rb_thread_struct.thgroup") \
    FIELD(thread_waiter_node, OFFSET, REQUIRED, \
          "rb_thread_struct.sched.node.readyq|rb_thread_struct.native_thread_data.node.gvl") \
    FIELD(thread_name, OFFSET, OPTIONAL, "rb_thread_struct.name") \
    FIELD(thread_native, OFFSET, OPTIONAL, "rb_thread_struct.nt") \
    FIELD(thread_is_dedicated, BIT, OPTIONAL, "rb_thread_struct.has_dedicated_nt") \
    FIELD(native_pthread, OFFSET, REQUIRED, "rb_thread_struct.thread_id|rb_native_thread.thread_id") \
    FIELD(status_runnable, CONSTANT, REQUIRED, "THREAD_RUNNABLE") \
    FIELD(status_killed, CONSTANT, REQUIRED, "THREAD_KILLED") \
    \
    FIELD(context_stack, OFFSET, REQUIRED, "rb_execution_context_struct.vm_stack") \
    FIELD(context_stack_size, OFFSET, REQUIRED, "rb_execution_context_struct.vm_stack_size") \
    FIELD(context_frame, OFFSET, REQUIRED, "rb_execution_context_struct.cfp") \
    FIELD(context_thread, OFFSET, REQUIRED, "rb_execution_context_struct.thread_ptr") \
    \
    FIELD(frame_size, SIZE, REQUIRED, "rb_control_frame_struct") \
    FIELD(frame_pc, OFFSET, REQUIRED, "rb_control_frame_struct.pc") \
    FIELD(frame_sp, OFFSET, REQUIRED, "rb_control_frame_struct.sp") \
    FIELD(frame_iseq, OFFSET, REQUIRED, "rb_control_frame_struct.iseq") \
    FIELD(frame_ep, OFFSET, REQUIRED, "rb_control_frame_struct.ep") \
    FIELD(magic_mask, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_MASK") \
    FIELD(magic_method, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_METHOD") \
    FIELD(magic_block, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_BLOCK") \
    FIELD(magic_class, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_CLASS") \
    FIELD(magic_top, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_TOP") \
    FIELD(magic_cfunc, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_CFUNC") \
    FIELD(magic_ifunc, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_IFUNC") \
    FIELD(magic_eval, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_EVAL") \
    FIELD(magic_rescue, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_RESCUE") \
    FIELD(magic_dummy, CONSTANT, REQUIRED, "VM_FRAME_MAGIC_DUMMY") \
    FIELD(env_is_local, CONSTANT, REQUIRED, "VM_ENV_FLAG_LOCAL") \
    FIELD(env_is_escaped, CONSTANT, REQUIRED, "VM_ENV_FLAG_ESCAPED") \
    \
    FIELD(iseq_body, OFFSET, REQUIRED, "rb_iseq_struct.body") \
    FIELD(body_type, OFFSET, REQUIRED, "rb_iseq_constant_body.type") \
    FIELD(body_code_size, OFFSET, REQUIRED, "rb_iseq_constant_body.iseq_size") \
    FIELD(body_code, OFFSET, REQUIRED, "rb_iseq_constant_body.iseq_encoded") \
    FIELD(body_path, OFFSET, REQUIRED, "rb_iseq_constant_body.location.pathobj") \
    FIELD(body_label, OFFSET, REQUIRED, "rb_iseq_constant_body.location.label") \
    FIELD(body_first_line, OFFSET, REQUIRED, "rb_iseq_constant_body.location.first_lineno") \
    FIELD(body_first_line_size, SIZE, REQUIRED, "rb_iseq_constant_body.location.first_lineno") \
    FIELD(body_lines, OFFSET, REQUIRED, "rb_iseq_constant_body.insns_info.body") \
    FIELD(body_line_count, OFFSET, REQUIRED, "rb_iseq_constant_body.insns_info.size") \
    FIELD(body_line_index, OFFSET, REQUIRED, "rb_iseq_constant_body.insns_info.succ_index_table") \
    FIELD(body_parent, OFFSET, REQUIRED, "rb_iseq_constant_body.parent_iseq") \
    FIELD(body_attributes, OFFSET, OPTIONAL, "rb_iseq_constant_body.builtin_attrs") \
    FIELD(attribute_acts_as_c, CONSTANT, OPTIONAL, "BUILTIN_ATTR_C_TRACE") \
    FIELD(line_entry_size, SIZE, REQUIRED, "iseq_insn_info_entry") \
    FIELD(line_entry_line, OFFSET, REQUIRED, "iseq_insn_info_entry.line_no") \
    FIELD(iseq_type_method, CONSTANT, REQUIRED, "ISEQ_TYPE_METHOD") \
    FIELD(iseq_type_block, CONSTANT, REQUIRED, "ISEQ_TYPE_BLOCK") \
    FIELD(iseq_type_rescue, CONSTANT, REQUIRED, "ISEQ_TYPE_RESCUE") \
    FIELD(iseq_type_ensure, CONSTANT, REQUIRED, "ISEQ_TYPE_ENSURE") \
    FIELD(iseq_type_eval, CONSTANT, REQUIRED, "ISEQ_TYPE_EVAL") \
    FIELD(iseq_type_plain, CONSTANT, REQUIRED, "ISEQ_TYPE_PLAIN") \
    \
    FIELD(entry_definition, OFFSET, REQUIRED, "rb_callable_method_entry_struct.def") \
    FIELD(entry_owner, OFFSET, REQUIRED, "rb_callable_method_entry_struct.owner") \
    FIELD(definition_type, BIT, REQUIRED, "rb_method_definition_struct.type") \
    FIELD(definition_iseq, OFFSET, REQUIRED, "rb_method_definition_struct.body.iseq.iseqptr") \
    FIELD(definition_name, OFFSET, REQUIRED, "rb_method_definition_struct.original_id") \
    FIELD(definition_serial, OFFSET, OPTIONAL, "rb_method_definition_struct.method_serial") \
    FIELD(definition_type_iseq, CONSTANT, REQUIRED, "VM_METHOD_TYPE_ISEQ") \
    FIELD(svar_entry, OFFSET, REQUIRED, "vm_svar.cref_or_me") \
    FIELD(id_last_operator, CONSTANT, REQUIRED, "tLAST_OP_ID") \
    FIELD(id_scope_shift, CONSTANT, REQUIRED, "RUBY_ID_SCOPE_SHIFT") \
    \
    /* A class's name is a hidden variable in a table up to 3.1, one placed by a shape in 3.2, then a field. */ \
    FIELD(class_size, SIZE, REQUIRED, "RClass") \
    FIELD(class_extension, OFFSET, OPTIONAL, "RClass.ptr") \
    FIELD(extension_table, OFFSET, OPTIONAL, "rb_classext_struct.iv_tbl") \
    FIELD(extension_values, OFFSET, OPTIONAL, "rb_classext_struct.iv_ptr") \
    FIELD(extension_path, OFFSET, OPTIONAL, "rb_classext_struct.classpath") \
    FIELD(extension_path_is_permanent, BIT, OPTIONAL, "rb_classext_struct.permanent_classpath") \
    FIELD(extension_attached, OFFSET, OPTIONAL, "rb_classext_struct.as.singleton_class.attached_object") \
    FIELD(table_entries, OFFSET, OPTIONAL, "st_table.entries") \
    FIELD(table_bound, OFFSET, OPTIONAL, "st_table.entries_bound") \
    FIELD(vm_shapes, OFFSET, OPTIONAL, "rb_vm_struct.shape_list") \
    FIELD(shape_size, SIZE, OPTIONAL, "rb_shape") \
    FIELD(shape_name, OFFSET, OPTIONAL, "rb_shape.edge_name") \
    FIELD(shape_next_index, OFFSET, OPTIONAL, "rb_shape.next_iv_index") \
    FIELD(shape_parent, OFFSET, OPTIONAL, "rb_shape.parent_id") \
    \
    FIELD(nil, CONSTANT, REQUIRED, "RUBY_Qnil") \
    FIELD(type_mask, CONSTANT, REQUIRED, "RUBY_T_MASK") \
    FIELD(type_class, CONSTANT, REQUIRED, "RUBY_T_CLASS") \
    FIELD(type_module, CONSTANT, REQUIRED, "RUBY_T_MODULE") \
    FIELD(type_string, CONSTANT, REQUIRED, "RUBY_T_STRING") \
    FIELD(type_array, CONSTANT, REQUIRED, "RUBY_T_ARRAY") \
    FIELD(type_data, CONSTANT, REQUIRED, "RUBY_T_DATA") \
    FIELD(type_internal, CONSTANT, REQUIRED, "RUBY_T_IMEMO") \
    FIELD(type_moved, CONSTANT, OPTIONAL, "RUBY_T_MOVED") \
    FIELD(internal_shift, CONSTANT, REQUIRED, "RUBY_FL_USHIFT") \
    FIELD(internal_cref, CONSTANT, REQUIRED, "imemo_cref") \
    FIELD(internal_svar, CONSTANT, REQUIRED, "imemo_svar") \
    FIELD(internal_entry, CONSTANT, REQUIRED, "imemo_ment") \
    FIELD(internal_iseq, CONSTANT, REQUIRED, "imemo_iseq") \
    FIELD(flag_age, CONSTANT, REQUIRED, "RUBY_FL_PROMOTED") \
    FIELD(flag_singleton, CONSTANT, REQUIRED, "RUBY_FL_SINGLETON") \
    \
    FIELD(string_is_outside, CONSTANT, REQUIRED, "RSTRING_NOEMBED") \
    FIELD(string_size, OFFSET, REQUIRED, "RString.len|RString.as.heap.len") \
    FIELD(string_pointer, OFFSET, REQUIRED, "RString.as.heap.ptr") \
    FIELD(string_embedded, OFFSET, REQUIRED, "RString.as.embed.ary|RString.as.ary") \
    FIELD(string_embedded_size_mask, CONSTANT, OPTIONAL, "RSTRING_EMBED_LEN_MASK") \
    FIELD(string_encoding_mask, CONSTANT, OPTIONAL, "RUBY_ENCODING_MASK") \
    FIELD(array_is_embedded, CONSTANT, REQUIRED, "RARRAY_EMBED_FLAG") \
    FIELD(array_embedded_size_mask, CONSTANT, REQUIRED, "RARRAY_EMBED_LEN_MASK") \
    FIELD(array_size, OFFSET, REQUIRED, "RArray.as.heap.len") \
    FIELD(array_pointer, OFFSET, REQUIRED, "RArray.as.heap.ptr") \
    FIELD(array_embedded, OFFSET, REQUIRED, "RArray.as.ary")
// clang-format on
