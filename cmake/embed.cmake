# Writes OUTPUT, the table that src/gpu/sources.h declares, from the files under ROOT that the file LIST names.
file(READ ${LIST} paths)
set(arrays "")
set(rows "")
set(count 0)
foreach(path IN LISTS paths)
  file(READ ${ROOT}/${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND arrays "static const unsigned char text_${count}[] = {${bytes}0};\n")
  string(APPEND rows "    {\"${path}\", (const char *)text_${count}},\n")
  math(EXPR count "${count} + 1")
endforeach()
file(WRITE ${OUTPUT} "#include \"gpu/sources.h\"\n${arrays}const wgnn_source wgnn_sources[] = {\n${rows}    {0},\n};\n"
                     "const size_t wgnn_source_count = ${count};\n")
