culprit_folder(checks EXCEPT command/keeper.c USES
  culprit_health culprit_explain random123 PkgConfig::PCRE2)

culprit_helper_program(culprit-keeper command/keeper.c)
target_link_libraries(culprit-keeper PRIVATE culprit_core)
add_dependencies(culprit_checks culprit-keeper culprit-tether)
